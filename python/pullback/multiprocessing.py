"""Python's `multiprocessing`, and `spawn`, which runs a function in several processes."""

import multiprocessing
import multiprocessing.connection
import os
import signal
import sys
import traceback
from collections.abc import Callable, Sequence
from multiprocessing import *  # noqa: F403
from typing import Any

from ._C import _distributed
from .distributed import _siblings

_GRACE_SECONDS = 5


class _ProcessError(Exception):
    def __init__(self, msg: str, error_index: int, error_pid: int) -> None:
        super().__init__(msg)
        self.msg, self.error_index, self.error_pid = msg, error_index, error_pid

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.msg, self.error_index, self.error_pid)


class ProcessRaisedException(_ProcessError):  # noqa: N818
    """A process has raised. The message has its traceback."""


class ProcessExitedException(_ProcessError):  # noqa: N818
    """A process has been killed, or has exited with a status other than 0."""

    def __init__(
        self, msg: str, error_index: int, error_pid: int, exit_code: int, signal_name: str | None = None
    ) -> None:
        super().__init__(msg, error_index, error_pid)
        self.exit_code, self.signal_name = exit_code, signal_name

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.msg, self.error_index, self.error_pid, self.exit_code, self.signal_name)


def _run(function: Callable[..., object], index: int, args: Sequence[Any], errors: Any, job: tuple[int, str]) -> None:
    _distributed.end_with_launcher()
    _siblings.spawned_with = job
    try:
        function(index, *args)
    except KeyboardInterrupt:
        pass
    except Exception:  # noqa: BLE001 (the parent raises it)
        errors.send(traceback.format_exc())
        sys.exit(1)


class ProcessContext:
    """The processes that one `spawn` has started."""

    def __init__(self, processes: list[Any], errors: list[Any]) -> None:
        self.processes, self._errors = processes, errors

    def pids(self) -> list[int]:
        return [process.pid for process in self.processes]

    def join(self, timeout: float | None = None) -> bool:
        """Waits for some process to end, and says whether all have. If one has failed, it ends the rest and raises."""
        running = [i for i, process in enumerate(self.processes) if process.exitcode is None]
        if running and not any(process.exitcode for process in self.processes):
            events = [self.processes[i].sentinel for i in running] + [self._errors[i] for i in running]
            multiprocessing.connection.wait(events, timeout)
        for index in range(len(self.processes)):
            if error := self._failure_of(index):
                self._end_all()
                raise error
        return all(process.exitcode is not None for process in self.processes)

    def _failure_of(self, index: int) -> _ProcessError | None:
        process = self.processes[index]
        if self._errors[index].poll():
            try:
                report = self._errors[index].recv()
                return ProcessRaisedException(f"process {index} has raised:\n{report}", index, process.pid)
            except EOFError:
                process.join()
        if not (code := process.exitcode):
            return None
        name = signal.Signals(-code).name if code < 0 else None
        how = f"signal {name}" if name else f"exit code {code}"
        return ProcessExitedException(f"process {index} terminated with {how}", index, process.pid, code, name)

    def _end_all(self) -> None:
        for process in self.processes:
            process.terminate()
        for process in self.processes:
            process.join(_GRACE_SECONDS)
            process.kill()
            process.join()


def start_processes(
    fn: Callable[..., object],
    args: Sequence[Any] = (),
    nprocs: int = 1,
    join: bool = True,
    daemon: bool = False,
    start_method: str = "spawn",
) -> ProcessContext | None:
    """Calls `fn(i, *args)` in each of `nprocs` new processes, which can then make a process group."""
    context: Any = multiprocessing.get_context(start_method)
    processes, errors, job = [], [], (nprocs, os.urandom(16).hex())
    for index in range(nprocs):
        reader, writer = context.Pipe(duplex=False)
        processes.append(context.Process(target=_run, args=(fn, index, args, writer, job), daemon=daemon))
        processes[-1].start()
        writer.close()
        errors.append(reader)
    started = ProcessContext(processes, errors)
    if not join:
        return started
    while not started.join():
        pass
    return None


spawn = start_processes
# In PyTorch, `spawn` also names the module that these are imported from.
sys.modules[f"{__name__}.spawn"] = sys.modules[__name__]


def set_sharing_strategy(new_strategy: str) -> None:
    """Changes nothing: shared memory is always passed by file descriptor."""
    if new_strategy not in ("file_descriptor", "file_system"):
        raise AssertionError(f"the sharing strategy must be 'file_descriptor' or 'file_system', got {new_strategy!r}")
