"""Handles that remove hooks."""

import itertools
import weakref
from collections.abc import Callable, MutableMapping
from typing import Any, Self

_ids = itertools.count()


class RemovableHandle:
    """Removes the entries under its `id` from some ordered dictionaries of hooks, which it does not keep alive."""

    def __init__(self, *tables: MutableMapping[int, Any], on_remove: Callable[[], object] | None = None) -> None:
        self.id = next(_ids)
        self._tables = [weakref.ref(table) for table in tables]
        self._on_remove = on_remove

    def remove(self) -> None:
        for reference in self._tables:
            if (table := reference()) is not None:
                table.pop(self.id, None)
        if self._on_remove is not None:
            self._on_remove()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()
