"""The process between mpirun and one rank: `python _keeper.py PROGRAM...`. It imports nothing of the package.

mpirun answers SIGINT, SIGTERM and SIGHUP by killing the ranks, and does the same once one of them fails. So the
launcher sends a carrier in their place, which mpirun forwards to every host. The keeper gives its rank the real signal,
and then hides the rank's end from mpirun until a second carrier says that the job is over.
"""

import os
import resource
import signal
import sys

# Ranks are in their keeper's process group and get the carriers too, so these are signals that they can ignore,
# and that Python's `subprocess` leaves ignored in their children.
CARRIERS = {signal.SIGINT: signal.SIGURG, signal.SIGTERM: signal.SIGVTALRM, signal.SIGHUP: signal.SIGPWR}
# A report to the launcher is a line of standard error that starts with this.
REPORT = b"\0pullback-keeper "

_CARRIED = {carrier: meant for meant, carrier in CARRIERS.items()}


def _report(text: str) -> None:
    os.write(2, REPORT + text.encode() + b"\n")


def _next_signal(parent: int) -> int:
    """Waits a moment for a carrier or for news of the rank. Kills the whole group if mpirun has gone."""
    if os.getppid() != parent:
        os.killpg(0, signal.SIGKILL)
    signal.setitimer(signal.ITIMER_REAL, 0.2)
    return signal.sigwait({*_CARRIED, signal.SIGCHLD, signal.SIGALRM})


def _end_as(status: int) -> None:
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if status != -signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-status])
        signal.raise_signal(-status)
    sys.exit(status)


def _keep(program: list[str]) -> None:
    parent = os.getppid()
    if os.getpgrp() != os.getpid():
        os.setpgid(0, 0)
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    for fatal in (signal.SIGVTALRM, signal.SIGPWR):
        signal.signal(fatal, signal.SIG_IGN)
    # UCX, which some builds of Open MPI load, would take SIGHUP as a request for more logging.
    os.environ.setdefault("UCX_DEBUG_SIGNO", "0")
    _report("started")
    rank = os.posix_spawn(program[0], program, os.environ, setsigmask=(), setsigdef=CARRIERS)
    is_stopping = False
    status: int | None = None
    while status is None or is_stopping:
        number = _next_signal(parent)
        if number in _CARRIED and not is_stopping:
            is_stopping = True
            os.killpg(0, _CARRIED[signal.Signals(number)])
        elif number in _CARRIED:
            if status is None:
                os.killpg(0, signal.SIGKILL)
            is_stopping = False
        elif status is None and (ended := os.waitpid(rank, os.WNOHANG))[0]:
            status = os.waitstatus_to_exitcode(ended[1])
            _report(f"ended {status if status >= 0 else 128 - status}" if is_stopping else "left")
    _end_as(status)


if __name__ == "__main__":
    _keep(sys.argv[1:])
