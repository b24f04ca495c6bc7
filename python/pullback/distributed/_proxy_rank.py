"""The program that holds a place in an MPI job for another process: see `_siblings`. It imports nothing of Pullback."""

import json
import os
import socket
import struct
import sys


def socket_name(address: str, rank: int) -> str:
    return f"\0{address}-{rank}"


def own_peer(connection: socket.socket) -> int | None:
    """The id of the process at the other end, unless it is another user's."""
    credentials = struct.Struct("3i")
    pid, user, _ = credentials.unpack(connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, credentials.size))
    return pid if user == os.getuid() else None


def main(address: str, *processes: str) -> None:
    connection = socket.socket(socket.AF_UNIX)
    name = socket_name(address, int(os.environ["OMPI_COMM_WORLD_RANK"]))
    if connection.connect_ex(name) != 0 or not own_peer(connection):
        sys.exit(1)
    place = {name: value for name, value in os.environ.items() if name.startswith(("OMPI_", "PMIX_", "ORTE_"))}
    connection.sendall(json.dumps([place, [*map(int, processes)]]).encode() + b"\n")
    connection.recv(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
