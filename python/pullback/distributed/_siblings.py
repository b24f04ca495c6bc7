"""Makes one MPI job of processes that something other than mpirun has started on this machine.

Such siblings come from `multiprocessing`, from a library such as Lightning, or from a shell. Only a process that mpirun
starts gets a place in a job. So once all siblings have come, the first has mpirun start one proxy rank for each. A
proxy sends its sibling its environment variables, with which the sibling joins MPI in the proxy's place. The proxy then
lives for as long as the sibling does, so that mpirun sees the job end at the right time.

Siblings meet at Unix sockets that are named after the job's address. No network port is opened at that address.
"""

import contextlib
import hashlib
import json
import os
import socket
import subprocess
import sys
import time
from datetime import timedelta
from urllib.parse import urlsplit

from .._C import _distributed, get_num_threads, set_num_threads
from . import _proxy_rank

has_joined = False
# In a process that `multiprocessing.spawn` has started: how many that call started, and a name that only they share.
spawned_with: tuple[int, str] | None = None


def meeting_place(init_method: str | None, size: int) -> str | None:
    """A name on which all the ranks of this job agree, or None if they have been told no address on this machine."""
    if spawned_with is not None and spawned_with[0] == size:
        return spawned_with[1]
    url = urlsplit(init_method or "env://")
    if url.scheme == "file":
        return os.path.realpath(url.path)
    variables = os.environ
    host, port = (url.hostname, url.port) if url.scheme == "tcp" else map(variables.get, ("MASTER_ADDR", "MASTER_PORT"))
    is_whole_job_here = variables.get("LOCAL_WORLD_SIZE", str(size)) == str(size)
    return f"port {port}" if host and port and is_whole_job_here and _is_this_machine(str(host)) else None


def _is_this_machine(host: str) -> bool:
    if host in ("localhost", socket.gethostname()):
        return True
    with contextlib.suppress(OSError), socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET) as probe:
        probe.bind((host, 0))
        return True
    return False


def join(rank: int, size: int, place: str, timeout: timedelta) -> None:
    global has_joined  # noqa: PLW0603 - MPI starts once in a process
    address = "pullback-" + hashlib.sha256(f"{os.getuid()} {size} {place}".encode()).hexdigest()
    deadline = time.monotonic() + timeout.total_seconds()
    with socket.socket(socket.AF_UNIX) as listener:
        try:
            listener.bind(_proxy_rank.socket_name(address, rank))
        except OSError as error:
            raise RuntimeError(f"init_process_group: another process is rank {rank} at {place}: {error}") from None
        listener.listen()
        mpirun = None
        if rank == 0:
            others = [_await_sibling(address, other, deadline) for other in range(1, size)]
            mpirun = _start_proxy_ranks(address, [os.getpid(), *others])
        variables, processes = _await_proxy(listener, deadline, mpirun)
    own = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        _distributed.join_job(processes)
    finally:
        # Libraries and child processes would otherwise take this process for one that mpirun has started.
        for name in variables:
            del os.environ[name]
        os.environ.update(own)
    has_joined = True
    if "OMP_NUM_THREADS" not in os.environ:
        set_num_threads(min(get_num_threads(), max(1, len(os.sched_getaffinity(0)) // size)))


def _await_sibling(address: str, rank: int, deadline: float) -> int:
    """Returns its process id."""
    while time.monotonic() < deadline:
        with socket.socket(socket.AF_UNIX) as probe:
            if probe.connect_ex(_proxy_rank.socket_name(address, rank)) == 0 and (pid := _proxy_rank.own_peer(probe)):
                return pid
        time.sleep(0.01)
    raise RuntimeError(f"init_process_group has timed out waiting for rank {rank}")


def _start_proxy_ranks(address: str, processes: list[int]) -> subprocess.Popen[bytes]:
    program = [sys.executable, "-I", "-S", _proxy_rank.__file__, address, *map(str, processes)]
    # The siblings exit without ending MPI, which must not count as a failure.
    environment = os.environ | {
        "OMPI_MCA_orte_allowed_exit_without_sync": "1",
        "OMPI_MCA_orte_execute_quiet": "1",
        "PRTE_MCA_prte_allowed_exit_without_sync": "1",
    }
    command = _distributed.mpirun_command(len(processes), program)
    quiet = subprocess.DEVNULL
    return subprocess.Popen(command, env=environment, stdin=quiet, stdout=quiet, start_new_session=True)


def _await_proxy(
    listener: socket.socket, deadline: float, mpirun: subprocess.Popen[bytes] | None
) -> tuple[dict[str, str], list[int]]:
    """Returns the proxy's variables, and the process id of each rank."""
    listener.settimeout(0.5)
    while time.monotonic() < deadline:
        if mpirun is not None and mpirun.poll() is not None:
            raise RuntimeError(f"init_process_group: mpirun has failed with status {mpirun.returncode}")
        with contextlib.suppress(TimeoutError), listener.accept()[0] as connection:
            with connection.makefile("rb") as lines:
                # Rank 0 has sent nothing when it looked for this sibling.
                line = lines.readline() if _proxy_rank.own_peer(connection) else b""
            if line:
                connection.detach()  # It stays open until this process ends.
                variables, processes = json.loads(line)
                return variables, processes
    raise RuntimeError("init_process_group has timed out waiting for the other ranks")
