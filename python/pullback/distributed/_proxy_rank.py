"""The program that holds a place in an MPI job for another process: see `_spawned`. It imports nothing of Pullback."""

import json
import os
import socket
import sys
import time
from pathlib import Path


def main(address: str, first_sibling: str) -> None:
    connection = socket.socket(socket.AF_UNIX)
    while connection.connect_ex(f"\0{address}-{os.environ['OMPI_COMM_WORLD_RANK']}") != 0:
        if not Path("/proc", first_sibling).exists():
            sys.exit(1)
        time.sleep(0.01)
    place = {name: value for name, value in os.environ.items() if name.startswith(("OMPI_", "PMIX_", "ORTE_"))}
    connection.sendall(json.dumps(place).encode() + b"\n")
    connection.recv(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
