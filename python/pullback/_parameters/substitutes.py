"""The tensors that `functional_call` puts into modules for a while, which a checkpoint's second run needs again."""

import contextlib
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from typing import Any

# One of a module's dictionaries, a name in it, and a value for that name.
Substitute = tuple[dict[str, Any], str, Any]

_places: ContextVar[tuple[tuple[dict[str, Any], str], ...]] = ContextVar("substituted", default=())


def in_force() -> list[Substitute]:
    return [(table, name, table[name]) for table, name in _places.get() if name in table]


@contextlib.contextmanager
def applied(substitutes: Sequence[Substitute]) -> Iterator[None]:
    originals = [(table, name, table[name]) for table, name, _ in substitutes if name in table]
    token = _places.set((*_places.get(), *((table, name) for table, name, _ in substitutes)))
    absent = [(table, name) for table, name, _ in substitutes if name not in table]
    try:
        for table, name, value in substitutes:
            table[name] = value
        yield
    finally:
        _places.reset(token)
        for table, name, value in originals:
            table[name] = value
        for table, name in absent:
            table.pop(name, None)
