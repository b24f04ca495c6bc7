"""Handles that remove hooks."""

import itertools
import weakref
from collections import OrderedDict
from collections.abc import MutableMapping
from typing import Any, Self

_ids = itertools.count()


_Table = MutableMapping[int, Any]


class RemovableHandle:
    """Removes the entries under its `id` from some ordered dictionaries of hooks, which it does not keep alive.

    A handle that is copied or pickled along with its dictionaries belongs to their copies.
    """

    def __init__(self, hooks_dict: _Table, *, extra_dict: _Table | list[_Table] | None = None) -> None:
        # An unpickled dictionary has ids that another process gave out.
        self.id = next(each for each in _ids if each not in hooks_dict)
        extra = [extra_dict] if isinstance(extra_dict, MutableMapping) else extra_dict or []
        self._tables = [weakref.ref(table) for table in (hooks_dict, *extra)]

    def remove(self) -> None:
        for table in self._live_tables():
            table.pop(self.id, None)

    def _live_tables(self) -> list[_Table]:
        return [table for reference in self._tables if (table := reference()) is not None]

    def __getstate__(self) -> tuple[int, list[_Table]]:
        return self.id, self._live_tables()

    def __setstate__(self, state: tuple[int, list[_Table]]) -> None:
        self.id, tables = state
        self._tables = [weakref.ref(table) for table in tables]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.remove()


class _NativeHandle(RemovableHandle):
    """For hooks that the engine holds. Those are never copied, so a copy of the handle removes nothing."""

    _handles: tuple[Any, ...] = ()

    def __init__(self, *handles: Any) -> None:
        self.id, self._tables, self._handles = next(_ids), [], handles

    def remove(self) -> None:
        for handle in self._handles:
            handle.remove()


def _add_hook(
    table: OrderedDict[int, Any], hook: Any, first: bool = False, *flags: tuple[_Table, bool]
) -> RemovableHandle:
    """Each of `flags` is a table of the hooks that have some option, and whether this one has it."""
    options = [flagged for flagged, is_set in flags if is_set]
    handle = RemovableHandle(table, extra_dict=options)
    table[handle.id] = hook
    table.move_to_end(handle.id, last=not first)
    for flagged in options:
        flagged[handle.id] = True
    return handle
