"""Values that arrive later, such as the results of collectives that run in the background."""

import threading
import warnings
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

__all__ = ["Future", "collect_all", "wait_all"]

_T = TypeVar("_T")
_Next = TypeVar("_Next")


class Future(Generic[_T]):
    """A value or an error that is set once, by any thread. Callbacks run on the thread that sets it."""

    def __init__(self, *, devices: Sequence[Any] | None = None) -> None:
        if devices:
            raise ValueError(f"a Future on the CPU takes no devices, got {devices}")
        self._lock, self._is_set = threading.Lock(), threading.Event()
        self._value: _T
        self._error: BaseException | None = None
        self._callbacks: list[Callable[[Future[_T]], Any]] = []
        # No thread watches a collective. So a future that depends on one is set by this function, which waits for the
        # collective if it is given True, and otherwise only looks.
        self._advance: Callable[[bool], None] | None = None

    def done(self) -> bool:
        self._make_progress(blocks=False)
        return self._is_set.is_set()

    def wait(self) -> _T:
        """Returns the value, or raises the error, once either is there."""
        self._make_progress(blocks=True)
        self._is_set.wait()
        return self.value()

    def value(self) -> _T:
        if not self.done():
            raise RuntimeError("the Future has no value yet; call wait()")
        if self._error is not None:
            raise self._error
        return self._value

    def then(self, callback: Callable[["Future[_T]"], _Next]) -> "Future[_Next]":
        """A future of what `callback(self)` returns or raises once this one is done."""
        following: Future[_Next] = Future()
        following._advance = self._make_progress

        def follow(finished: Future[_T]) -> None:
            try:
                value = callback(finished)
            except Exception as error:  # noqa: BLE001 - whoever waits for the result gets it
                following.set_exception(error)
            else:
                following.set_result(value)

        self.add_done_callback(follow)
        return following

    def add_done_callback(self, callback: Callable[["Future[_T]"], Any]) -> None:
        """Has `callback(self)` called once this is done. An error in it becomes a warning."""
        with self._lock:
            if not self._is_set.is_set():
                self._callbacks.append(callback)
                return
        self._call(callback)

    def set_result(self, result: _T) -> None:
        self._finish(result, None)

    def set_exception(self, result: BaseException) -> None:
        if not isinstance(result, BaseException):
            raise TypeError(f"set_exception takes an exception, got {type(result).__name__}")
        self._finish(None, result)

    def _make_progress(self, blocks: bool) -> None:
        if (advance := self._advance) is not None:
            advance(blocks)

    def _finish(self, value: Any, error: BaseException | None) -> None:
        with self._lock:
            if self._is_set.is_set():
                raise RuntimeError("a Future can only be marked completed once")
            self._value, self._error, self._advance = value, error, None
            callbacks, self._callbacks = self._callbacks, []
            self._is_set.set()
        for callback in callbacks:
            self._call(callback)

    def _call(self, callback: Callable[["Future[_T]"], Any]) -> None:
        try:
            callback(self)
        except Exception as error:  # noqa: BLE001 - the other callbacks must still run
            warnings.warn(f"a callback of a Future has failed: {error!r}", stacklevel=2)


def collect_all(futures: list[Future[Any]]) -> Future[list[Future[Any]]]:
    """A future of the list itself, which is done when all of them are. It has the first error among them, if any."""
    futures = list(futures)
    collected: Future[list[Future[Any]]] = Future()
    lock, missing = threading.Lock(), len(futures) + 1

    def advance(blocks: bool) -> None:
        for each in futures:
            each._make_progress(blocks)

    def count(_: object) -> None:
        nonlocal missing
        with lock:
            missing -= 1
            if missing:
                return
        collected._finish(futures, next((each._error for each in futures if each._error is not None), None))

    collected._advance = advance
    for each in futures:
        each.add_done_callback(count)
    count(None)
    return collected


def wait_all(futures: list[Future[Any]]) -> list[Any]:
    """The values of all of them, once all are done."""
    return [each.value() for each in collect_all(futures).wait()]
