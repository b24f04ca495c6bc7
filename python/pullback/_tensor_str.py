"""The parts of a tensor's text, from which subclasses make their own."""

import contextlib
from collections.abc import Iterator
from typing import Any

from ._tensor.printing import _elements as _tensor_str
from ._tensor.printing import _options as PRINT_OPTS
from ._tensor.printing import _with_notes, describe, set_printoptions

__all__ = ["PRINT_OPTS", "_tensor_str", "printoptions", "set_printoptions"]


@contextlib.contextmanager
def printoptions(**options: Any) -> Iterator[None]:
    """`set_printoptions` for one block."""
    before = dict(vars(PRINT_OPTS))
    set_printoptions(**options)
    try:
        yield
    finally:
        vars(PRINT_OPTS).update(before)


def _add_suffixes(tensor_str: str, suffixes: list[str], indent: int, force_newline: bool) -> str:
    if force_newline and suffixes:
        tensor_str, suffixes = f"{tensor_str},\n{' ' * indent}{suffixes[0]}", suffixes[1:]
    return _with_notes(tensor_str, suffixes, indent)


def _str_intern(inp: Any, *, tensor_contents: str | None = None) -> str:
    return describe(inp, type(inp).__name__, tensor_contents)
