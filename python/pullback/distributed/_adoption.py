"""Makes one MPI job of processes that `multiprocessing` has started.

Only what mpirun starts can be a rank. So the first sibling has it start stand-ins, each of which hands its environment,
and with it its place in the job, to one sibling and then lives exactly as long.
"""

import hmac
import json
import multiprocessing
import os
import socket
import struct
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

from .._C import _distributed, get_num_threads, set_num_threads


def join_siblings(rank: int, size: int, rendezvous: str, timeout: timedelta) -> None:
    secret = multiprocessing.current_process().authkey
    address = "pullback-" + hmac.new(secret, rendezvous.encode(), "sha256").hexdigest()
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"\0{address}-{rank}")
        listener.listen()
        listener.settimeout(timeout.total_seconds())
        if rank == 0:
            _start_stand_ins(size, address)
        try:
            connection = _accept_own_user(listener)
        except TimeoutError:
            raise RuntimeError(f"init_process_group: rank 0 has not come within {timeout}") from None
    with connection.makefile("rb") as lines:
        os.environ.update(json.loads(lines.readline()))
    connection.detach()  # It stays open until this process ends.
    if "OMP_NUM_THREADS" not in os.environ:
        set_num_threads(min(get_num_threads(), max(1, len(os.sched_getaffinity(0)) // size)))


def _start_stand_ins(size: int, address: str) -> None:
    program = [sys.executable, "-I", "-S", str(Path(__file__).with_name("_stand_in.py")), address, str(os.getpid())]
    # A forked process exits without ending MPI, which must not count as a failure.
    environment = os.environ | {
        "OMPI_MCA_orte_allowed_exit_without_sync": "1",
        "OMPI_MCA_orte_execute_quiet": "1",
        "PRTE_MCA_prte_allowed_exit_without_sync": "1",
    }
    command = _distributed.launch_command(size, [], "", program)
    quiet = subprocess.DEVNULL
    subprocess.Popen(command, env=environment, stdin=quiet, stdout=quiet, start_new_session=True)


def _accept_own_user(listener: socket.socket) -> socket.socket:
    credentials = struct.Struct("3i")
    while True:
        connection, _ = listener.accept()
        _, user, _ = credentials.unpack(connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, credentials.size))
        if user == os.getuid():
            return connection
        connection.close()
