"""A loader's worker processes, as the loader sees them. A worker uses one thread, and makes no MPI call."""

import collections
import contextlib
import itertools
import multiprocessing
import multiprocessing.connection
import multiprocessing.util
import os
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

from ....random import get_engine
from . import transport, worker
from .source import INTERRUPTED, Source

_GRACE_SECONDS = 2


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


class _Worker(NamedTuple):
    process: Any
    connection: Any


def _stop(owner: int, workers: list[_Worker]) -> None:
    if os.getpid() != owner:
        return
    for _, connection in workers:
        with contextlib.suppress(OSError):
            connection.send((worker.STOP, None))
    deadline = time.monotonic() + _GRACE_SECONDS
    while workers:
        process, connection = workers.pop()
        process.join(max(deadline - time.monotonic(), 0))
        process.kill()
        process.join()
        process.close()
        connection.close()


class Pool:
    """Gives the batches of one epoch after another. Its workers end when it is dropped.

    An interrupt may cut a message short, or fall between a message and its record. The pool then replaces its workers,
    and asks the new ones for the batches that it has yet to hand out.
    """

    def __init__(self, loader: Any, recipe: worker.Recipe, seed: int) -> None:
        self._context = loader.multiprocessing_context or multiprocessing
        self._timeout, self._prefetch, self._in_order = loader.timeout, loader.prefetch_factor, loader.in_order
        self._count, self._persistent = loader.num_workers, loader.persistent_workers
        self._recipe, self._initialise, self._seed = recipe, loader.worker_init_fn, seed
        self._workers: list[_Worker] = []
        self._source = Source(())
        # The worker and the indices of each batch that has been asked for and not handed out.
        self._outstanding: collections.deque[tuple[int, Any]] = collections.deque()
        # Whether workers run, and their connections hold exactly the requests and answers in `_outstanding`.
        self._is_in_sync = False
        # Why the epoch cannot go on.
        self._failure: str | None = None
        # At exit this runs before `multiprocessing` sends its children SIGTERM, which workers outlast, and waits.
        multiprocessing.util.Finalize(self, _stop, (os.getpid(), self._workers), exitpriority=0)

    def restart(self, indices: Iterator[Any]) -> None:
        self._failure = INTERRUPTED
        while self._outstanding and self._is_in_sync:
            position = self._wait()
            self._is_in_sync = False
            self._answer(position)
            del self._outstanding[position]
            self._is_in_sync = True
        if not self._is_in_sync:
            self._replace_workers()
        self._is_in_sync = False
        self._outstanding.clear()
        self._source = Source(indices)
        for index in range(self._count):
            self._send(index, (worker.RESTART, None))
        for _, index in itertools.product(range(self._prefetch), range(self._count)):
            self._request(index)
        self._is_in_sync, self._failure = True, None

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        if self._failure is not None:
            raise RuntimeError(self._failure)
        if self._outstanding and not self._is_in_sync:
            self._recover()
        while self._outstanding:
            position = self._wait()
            self._is_in_sync = False
            answer, value = self._answer(position)
            if answer != worker.EXHAUSTED:
                self._request(self._outstanding[position][0])
            # From here to the return there is no call, so no interrupt can fall in between.
            del self._outstanding[position]
            self._is_in_sync = True
            if answer == worker.BATCH:
                return value
            if answer == worker.FAILED:
                raise value
        if not self._persistent:
            self._stop_workers()
        raise StopIteration

    def _stop_workers(self) -> None:
        self._is_in_sync = False
        _stop(os.getpid(), self._workers)

    def _replace_workers(self) -> None:
        self._stop_workers()
        # The new workers must not draw the random numbers of the old ones again.
        seed, self._seed = self._seed, self._seed + self._count
        for index in range(self._count):
            ours, theirs = self._context.Pipe()
            info = worker.WorkerInfo(index, self._count, seed + index, self._recipe.dataset)
            with theirs:
                arguments = (theirs, self._recipe, info, self._initialise, get_engine())
                process = self._context.Process(target=worker.serve, args=arguments, daemon=True)
                process.start()
            self._workers.append(_Worker(process, ours))

    def _recover(self) -> None:
        if self._recipe.streams:  # New workers would begin their streams again.
            raise self._abandon(INTERRUPTED)
        self._replace_workers()
        for index, indices in self._outstanding:
            self._send(index, (worker.FETCH, indices))
        self._is_in_sync = True

    def _request(self, index: int) -> None:
        if self._source.draw(self._outstanding, index):
            self._send(index, (worker.FETCH, self._outstanding[-1][1]))

    def _send(self, index: int, message: tuple[int, Any]) -> None:
        # A worker that has died is reported when its answer is due.
        with contextlib.suppress(ConnectionError):
            self._workers[index].connection.send(message)

    def _wait(self) -> int:
        """The position in `_outstanding` of a request whose worker has answered or died."""
        awaited = [self._outstanding[0][0]] if self._in_order else [index for index, _ in self._outstanding]
        events = {}
        for index in awaited:
            process, connection = self._workers[index]
            events[connection] = events[process.sentinel] = index
        ready = multiprocessing.connection.wait(list(events), self._timeout or None)
        if not ready:
            raise self._abandon(f"DataLoader timed out after {self._timeout} seconds")
        return awaited.index(events[ready[0]])

    def _answer(self, position: int) -> tuple[int, Any]:
        """What the worker has sent, with an exception as the value of a failure."""
        data = self._receive(position)
        try:
            answer, value = transport.unpack(*data)
        except Exception as error:  # noqa: BLE001 (it is raised once the next batch has been asked for)
            return worker.FAILED, error
        return answer, _error_from(self._outstanding[position][0], *value) if answer == worker.FAILED else value

    def _receive(self, position: int) -> Any:
        process, connection = self._workers[self._outstanding[position][0]]
        with contextlib.suppress(EOFError, OSError):
            if connection.poll():
                return transport.receive(connection)
        process.join(_GRACE_SECONDS)
        raise self._abandon(f"DataLoader worker (pid {process.pid}) exited unexpectedly with code {process.exitcode}")

    def _abandon(self, reason: str) -> RuntimeError:
        self._failure = reason
        self._stop_workers()
        return RuntimeError(reason)
