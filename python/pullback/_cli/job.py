"""Watches over mpirun, so that the ranks receive the user's signals and have time to save. See `supervisor`."""

import contextlib
import math
import os
import queue
import re
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from typing import IO, NoReturn

from .._C import _distributed
from . import supervisor

_PASSED_ON = (signal.SIGUSR1, signal.SIGUSR2)
_FORWARDED = ",".join(
    each.name for each in (*supervisor.PROXY_SIGNALS.values(), *_PASSED_ON, signal.SIGTSTP, signal.SIGCONT)
)
_REPORT = re.compile(re.escape(supervisor.REPORT) + rb"(started|left|ended \d+)\n")
_FORWARDING_NOTICE = re.compile(rb"[\w.]+: Forwarding signal \d+ to job\n")
# Wrappers such as `timeout` deliver one signal twice, so a repeat within this time is not a second interrupt.
_ECHO_SECONDS = 0.25
_TIDYING_SECONDS = 5


def under_supervisor(program: list[str]) -> list[str]:
    """The command that mpirun must start for each rank, so that `program` runs under a supervisor."""
    return [sys.executable, "-I", "-S", supervisor.__file__, *program]


def run(command: list[str], grace: float) -> NoReturn:
    """Runs mpirun's `command` and ends as the job does. After a signal, the ranks have `grace` seconds."""
    job = _Job(command, grace)
    status = job.wait()
    if job.stopped_by and status == 128 + job.stopped_by:
        # A shell leaves the loop or script that started the job only if the job dies of the signal.
        signal.signal(job.stopped_by, signal.SIG_DFL)
        signal.raise_signal(job.stopped_by)
    sys.exit(status)


class _Job:
    def __init__(self, command: list[str], grace: float) -> None:
        self.stopped_by: signal.Signals | None = None
        self._stopped_at = math.inf
        self._ended_at = math.inf
        self._relayed_at = -math.inf  # When output was last passed on. Infinite while a write blocks.
        self._waits_for_reader = True
        self._grace = grace
        self._ranks = 0
        self._statuses: list[int] = []
        # Holds the signals that were caught, the supervisors' reports, and None once mpirun has ended.
        self._events: queue.SimpleQueue[signal.Signals | bytes | None] = queue.SimpleQueue()
        for number in (*supervisor.PROXY_SIGNALS, *_PASSED_ON, signal.SIGTSTP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # As under nohup.
                signal.signal(number, lambda caught, _: self._events.put(signal.Signals(caught)))
        # In a session of its own, mpirun gets no signals from the terminal, but would not read from it either.
        self._mpirun = subprocess.Popen(
            command,
            bufsize=0,
            env=os.environ | {f"{prefix}_MCA_ess_base_forward_signals": _FORWARDED for prefix in ("OMPI", "PRTE")},
            stdin=subprocess.PIPE if os.isatty(0) else None,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
            preexec_fn=_distributed.end_with_launcher,  # noqa: PLW1509 - it is one system call
        )
        self._relays = [_in_thread(self._relay_output), _in_thread(self._relay_errors)]
        _in_thread(self._relay_terminal)
        _in_thread(self._await_mpirun)

    def wait(self) -> int:
        """Returns the first failed rank's status, as a shell gives it, or 0."""
        while True:
            try:
                event = self._events.get(timeout=0.2)
            except queue.Empty:
                pass
            else:
                if event is None:
                    return self._status()
                if isinstance(event, bytes):
                    self._on_report(event)
                else:
                    self._on_signal(event)
            busy_until = self._relayed_at if self._waits_for_reader else -math.inf
            if time.monotonic() > max(self._ended_at, busy_until) + _TIDYING_SECONDS:
                self._mpirun.kill()
                return self._status()
            if time.monotonic() > self._stopped_at + self._grace:
                self._end(f"they have not ended within {self._grace:g} s; --shutdown-timeout allows more")

    def _status(self) -> int:
        if self.stopped_by and self._ended_at < math.inf:
            is_complete = 0 < self._ranks == len(self._statuses)
            return next(filter(None, self._statuses), 0 if is_complete else 128 + self.stopped_by)
        status = self._mpirun.wait()
        return status if status >= 0 else 128 - status

    def _on_report(self, report: bytes) -> None:
        if report == b"started":
            self._ranks += 1
        elif self._ended_at == math.inf:
            if report == b"left":
                self._ranks -= 1
            else:
                self._statuses.append(int(report.split()[1]))
            if self._statuses and len(self._statuses) == self._ranks:
                self._end()

    def _on_signal(self, number: signal.Signals) -> None:
        if number in _PASSED_ON:
            self._mpirun.send_signal(number)
        elif number == signal.SIGTSTP:
            self._suspend()
        elif self.stopped_by is None:
            self.stopped_by, self._stopped_at = number, time.monotonic()
            if self._ranks:
                self._mpirun.send_signal(supervisor.PROXY_SIGNALS[number])
            else:
                self._ended_at = time.monotonic()
                self._mpirun.terminate()
        elif number == signal.SIGINT and time.monotonic() > self._stopped_at + _ECHO_SECONDS:
            self._waits_for_reader = False
            self._end("interrupted again")

    def _suspend(self) -> None:
        began = time.monotonic()
        self._mpirun.send_signal(signal.SIGTSTP)
        signal.raise_signal(signal.SIGSTOP)
        self._mpirun.send_signal(signal.SIGCONT)
        self._stopped_at += time.monotonic() - began

    def _end(self, reason_to_kill: str = "") -> None:
        if self._ended_at < math.inf:
            return
        self._ended_at = time.monotonic()
        # The second proxy signal must differ from the first: if that is still pending, the two would merge into one.
        self._mpirun.send_signal(
            next(each for meant, each in supervisor.PROXY_SIGNALS.items() if meant != self.stopped_by)
        )
        if reason_to_kill:
            _write(2, f"pullback: killing the ranks: {reason_to_kill}\n".encode())

    def _await_mpirun(self) -> None:
        self._mpirun.wait()
        for relay in self._relays:
            relay.join()
        self._events.put(None)

    def _chunks(self, pipe: IO[bytes] | None) -> Iterator[bytes]:
        """Yields what mpirun writes until it ends. The pipe may stay open for longer, because its ssh inherits it."""
        assert pipe is not None
        with pipe:
            while True:
                has_ended = self._mpirun.returncode is not None
                if select.select([pipe], [], [], 0 if has_ended else 0.2)[0]:
                    if not (chunk := pipe.read(1 << 16)):
                        return
                    yield chunk
                elif has_ended:
                    return

    def _relay_output(self) -> None:
        """Passes on mpirun's output.

        If mpirun itself met a broken pipe, as when Ctrl-C ends `tee`, it would kill the ranks.
        """
        for chunk in self._chunks(self._mpirun.stdout):
            self._relayed_at = math.inf
            if not _write(1, chunk) and self.stopped_by is None:
                self._events.put(signal.SIGHUP)
            self._relayed_at = time.monotonic()

    def _relay_errors(self) -> None:
        """Passes on mpirun's standard error, without supervisors' reports or its complaints about a requested stop."""
        held = b""
        for chunk in self._chunks(self._mpirun.stderr):
            text, held = _split_off_unfinished_report(held + chunk)
            if self._ended_at == math.inf:
                _write(2, _FORWARDING_NOTICE.sub(b"", _REPORT.sub(b"", text)))
            for report in _REPORT.findall(text):
                self._events.put(report)
        _write(2, held)

    def _relay_terminal(self) -> None:
        if self._mpirun.stdin is None:
            return
        # A read from the background then fails, instead of stopping the job.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTTIN])
        with contextlib.suppress(BrokenPipeError), self._mpirun.stdin as pipe:
            while typed := _read_terminal():
                pipe.write(typed)


def _split_off_unfinished_report(text: bytes) -> tuple[bytes, bytes]:
    before, start, after = text.rpartition(supervisor.REPORT[:1])
    tail = start + after
    if start and b"\n" not in tail and supervisor.REPORT.startswith(tail[: len(supervisor.REPORT)]):
        return before, tail
    return text, b""


def _read_terminal() -> bytes:
    while True:
        with contextlib.suppress(OSError):
            return os.read(0, 4096)
        time.sleep(0.2)


def _write(descriptor: int, text: bytes) -> bool:
    """Returns False if the pipe has lost its reader. Ranks must be able to save also when their output is lost."""
    while text:
        try:
            text = text[os.write(descriptor, text) :]
        except BlockingIOError:
            select.select([], [descriptor], [])
        except OSError as error:
            return not isinstance(error, BrokenPipeError)
    return True


def _in_thread(task: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=task, daemon=True)
    thread.start()
    return thread
