"""Makes one MPI job of sibling processes that `multiprocessing` has spawned.

Only a process that mpirun starts gets a place in a job. So the first sibling has mpirun start one proxy rank for each
sibling. A proxy sends its sibling its environment variables, with which the sibling joins MPI in the proxy's place. The
proxy then lives for as long as the sibling does, so that mpirun sees the job end at the right time.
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
            _start_proxy_ranks(size, address)
        try:
            connection = _accept_own_user(listener)
        except TimeoutError:
            raise RuntimeError(f"init_process_group: rank 0 has not come within {timeout}") from None
    with connection.makefile("rb") as lines:
        os.environ.update(json.loads(lines.readline()))
    connection.detach()  # It stays open until this process ends.
    if "OMP_NUM_THREADS" not in os.environ:
        set_num_threads(min(get_num_threads(), max(1, len(os.sched_getaffinity(0)) // size)))


def _start_proxy_ranks(size: int, address: str) -> None:
    program = [sys.executable, "-I", "-S", str(Path(__file__).with_name("_proxy_rank.py")), address, str(os.getpid())]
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
