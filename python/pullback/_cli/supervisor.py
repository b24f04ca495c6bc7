"""The process between mpirun and one rank: `python supervisor.py PROGRAM...`. It imports nothing of the package.

A rank needs time to save its state when the job is interrupted. But mpirun kills the ranks on SIGINT, SIGTERM and
SIGHUP, and also as soon as one of them fails. So the launcher (`job`) sends mpirun a harmless proxy signal instead,
which mpirun forwards to every host. The supervisor gives its rank the real signal. It then stays alive, so that mpirun
does not see the rank end, until a second proxy signal says that the whole job is over.
"""

import os
import resource
import signal
import sys

# The proxy for each real signal. A rank is in its supervisor's process group and so receives the proxies too. These
# are signals that it can ignore, and that Python's `subprocess` leaves ignored in its children.
PROXY_SIGNALS = {signal.SIGINT: signal.SIGURG, signal.SIGTERM: signal.SIGVTALRM, signal.SIGHUP: signal.SIGPWR}
# A report to the launcher is a line of standard error that starts with this.
REPORT = b"\0pullback-supervisor "

_MEANT_BY = {proxy: meant for meant, proxy in PROXY_SIGNALS.items()}


def _report(text: str) -> None:
    os.write(2, REPORT + text.encode() + b"\n")


def _next_signal(parent: int) -> int:
    """Waits a moment for a proxy signal or for the rank to end. Kills the whole process group if mpirun has gone."""
    if os.getppid() != parent:
        os.killpg(0, signal.SIGKILL)
    signal.setitimer(signal.ITIMER_REAL, 0.2)
    return signal.sigwait({*_MEANT_BY, signal.SIGCHLD, signal.SIGALRM})


def _end_as(status: int) -> None:
    if status < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        if status != -signal.SIGKILL:
            signal.signal(-status, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-status])
        signal.raise_signal(-status)
    sys.exit(status)


def _supervise(program: list[str]) -> None:
    parent = os.getppid()
    if os.getpgrp() != os.getpid():
        os.setpgid(0, 0)
    signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    for fatal in (signal.SIGVTALRM, signal.SIGPWR):
        signal.signal(fatal, signal.SIG_IGN)
    # UCX, which some builds of Open MPI load, would take SIGHUP as a request for more logging.
    os.environ.setdefault("UCX_DEBUG_SIGNO", "0")
    _report("started")
    rank = os.posix_spawn(program[0], program, os.environ, setsigmask=(), setsigdef=PROXY_SIGNALS)
    is_stopping = False
    status: int | None = None
    while status is None or is_stopping:
        number = _next_signal(parent)
        if number in _MEANT_BY and not is_stopping:
            is_stopping = True
            os.killpg(0, _MEANT_BY[signal.Signals(number)])
        elif number in _MEANT_BY:
            if status is None:
                os.killpg(0, signal.SIGKILL)
            is_stopping = False
        elif status is None and (ended := os.waitpid(rank, os.WNOHANG))[0]:
            status = os.waitstatus_to_exitcode(ended[1])
            _report(f"ended {status if status >= 0 else 128 - status}" if is_stopping else "left")
    _end_as(status)


if __name__ == "__main__":
    _supervise(sys.argv[1:])
