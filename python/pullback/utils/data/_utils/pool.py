"""A loader's worker processes, as the loader sees them. A worker uses one thread, and makes no MPI call."""

import collections
import contextlib
import itertools
import multiprocessing
import multiprocessing.connection
import os
import time
import weakref
from collections.abc import Iterator
from typing import Any

from . import transport, worker

_GRACE_SECONDS = 2
_NO_MORE = object()


class _Verbatim(str):
    """A KeyError shows the repr of its message, which would put a traceback on one line."""

    __slots__ = ()
    __repr__ = str.__str__


def _error_from(index: int, kind: type[Exception], report: str) -> Exception:
    message = _Verbatim(f"Caught {kind.__name__} in DataLoader worker process {index}.\nOriginal {report}")
    try:
        return (RuntimeError if issubclass(kind, StopIteration) else kind)(message)
    except Exception:  # noqa: BLE001 (its constructor takes other arguments)
        return RuntimeError(message)


def _stop(owner: int, processes: list[Any], connections: list[Any]) -> None:
    if os.getpid() != owner:
        return
    for connection in connections:
        with contextlib.suppress(OSError):
            connection.send((worker.STOP, None))
    deadline = time.monotonic() + _GRACE_SECONDS
    for process, connection in zip(processes, connections, strict=True):
        process.join(max(deadline - time.monotonic(), 0))
        process.kill()
        process.join()
        process.close()
        connection.close()


class Pool:
    """Gives the batches of one epoch after another. Its workers end when it is dropped or closed."""

    def __init__(self, loader: Any, recipe: worker.Recipe, seed: int) -> None:
        context = loader.multiprocessing_context or multiprocessing
        self._timeout, self._prefetch, self._in_order = loader.timeout, loader.prefetch_factor, loader.in_order
        self._persistent = loader.persistent_workers
        self._processes: list[Any] = []
        self._connections: list[Any] = []
        self._owed: collections.deque[int] = collections.deque()  # The worker of each unanswered request.
        self._indices: Iterator[Any] = iter(())
        self.close = weakref.finalize(self, _stop, os.getpid(), self._processes, self._connections)
        for index in range(loader.num_workers):
            ours, theirs = context.Pipe()
            info = worker.WorkerInfo(index, loader.num_workers, seed + index, recipe.dataset)
            with theirs:
                arguments = (theirs, recipe, info, loader.worker_init_fn)
                process = context.Process(target=worker.serve, args=arguments, daemon=True)
                process.start()
            self._processes.append(process)
            self._connections.append(ours)

    def restart(self, indices: Iterator[Any]) -> None:
        while self._owed:
            transport.unpack(*self._receive()[1])
        self._indices = indices
        workers = range(len(self._processes))
        for index in workers:
            self._send(index, (worker.RESTART, None))
        for _, index in itertools.product(range(self._prefetch), workers):
            self._request(index)

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        while self._owed:
            index, data = self._receive()
            answer, value = transport.unpack(*data)
            if answer == worker.DRY:
                continue
            self._request(index)
            if answer == worker.FAILED:
                raise _error_from(index, *value)
            return value
        if not self._persistent:
            self.close()
        raise StopIteration

    def _request(self, index: int) -> None:
        if (indices := next(self._indices, _NO_MORE)) is not _NO_MORE:
            self._send(index, (worker.FETCH, indices))
            self._owed.append(index)

    def _send(self, index: int, message: tuple[int, Any]) -> None:
        # A worker that has died is reported when its answer is due.
        with contextlib.suppress(OSError):
            self._connections[index].send(message)

    def _receive(self) -> tuple[int, Any]:
        wanted = [self._owed[0]] if self._in_order else self._owed
        events = {event: i for i in wanted for event in (self._connections[i], self._processes[i].sentinel)}
        ready = multiprocessing.connection.wait(list(events), self._timeout or None)
        if not ready:
            raise self._abandon(f"DataLoader timed out after {self._timeout} seconds")
        index = events[ready[0]]
        with contextlib.suppress(EOFError, OSError):
            if self._connections[index].poll():
                data = transport.receive(self._connections[index])
                self._owed.remove(index)
                return index, data
        process = self._processes[index]
        process.join(_GRACE_SECONDS)
        raise self._abandon(f"DataLoader worker (pid {process.pid}) exited unexpectedly with code {process.exitcode}")

    def _abandon(self, reason: str) -> RuntimeError:
        self._owed.clear()
        self.close()
        return RuntimeError(reason)
