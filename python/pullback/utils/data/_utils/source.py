"""Taking work from a sampler or a stream so that an interrupt, such as Ctrl-C, loses none of it.

Python runs a signal's handler only between steps of Python code: on entering a function, after a call, and at the end
of a loop's body. So a single call into C either happens whole or not at all, and so does a run of plain assignments.
"""

import collections
import itertools
from collections.abc import Callable, Iterable
from typing import Any, Self

INTERRUPTED = "DataLoader: an interrupt has lost a part of this epoch; iterate over the loader again to start a new one"


class Source:
    def __init__(self, items: Iterable[Any]) -> None:
        self._items = iter(items)
        self._is_broken = False

    def draw(self, pending: collections.deque[tuple[int, Any]], worker: int = 0) -> bool:
        """Appends `(worker, next item)` to `pending`, unless the items have ended."""
        if self._is_broken:
            raise RuntimeError(INTERRUPTED)
        count, entry = len(pending), zip((worker,), self._items, strict=False)
        # The same call into C also notes that the draw has finished, which it has too if the items have ended.
        finished: list[bool] = []
        entry_and_note: Iterable[Any] = itertools.chain(entry, filter(None, map(finished.append, (True,))))
        try:
            pending.extend(entry_and_note)
        except BaseException as error:
            # A generator that was interrupted would seem to have ended.
            self._is_broken = not finished and not isinstance(error, Exception)
            raise
        return len(pending) > count


class LocalBatches:
    """Makes batches in the program's own process. One that fails is skipped, and one that is interrupted is redone."""

    def __init__(self, items: Iterable[Any], make: Callable[[Any], Any]) -> None:
        self._source, self._make = Source(items), make
        self._pending: collections.deque[tuple[int, Any]] = collections.deque()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        if not self._pending and not self._source.draw(self._pending):
            raise StopIteration
        try:
            batch = self._make(self._pending[0][1])
        except Exception:
            del self._pending[0]
            raise
        del self._pending[0]
        return batch
