"""The compiler's controls that PyTorch keeps under this path, and that scripts import from it. They call `compiler`."""

from collections.abc import Sequence
from typing import Any

from .. import _C
from .._tensor import Tensor
from ..compiler import allow_in_graph, assume_constant_result, disable, explain, is_compiling, list_backends, reset
from . import config
from .eval_frame import OptimizedModule

__all__ = [
    "OptimizedModule",
    "allow_in_graph",
    "assume_constant_result",
    "config",
    "disable",
    "explain",
    "graph_break",
    "is_compiling",
    "list_backends",
    "mark_dynamic",
    "mark_static",
    "mark_static_address",
    "maybe_mark_dynamic",
    "reset",
]


def graph_break(msg: str = "") -> None:
    _C._compiler.graph_break()


def mark_dynamic(
    t: Tensor,
    index: int | Sequence[int],
    *,
    hint_override: int | None = None,
    min: int | None = None,
    max: int | None = None,
    specialize_on: Any = None,
) -> None:
    """Makes the compiled functions that read `t` serve any sizes, on every axis, from their first call on."""
    for axis in (index,) if isinstance(index, int) else index:
        if t.size(axis) < (min or 0) or (max is not None and t.size(axis) > max):
            raise RuntimeError(f"mark_dynamic: axis {axis} has the size {t.size(axis)}, outside {min=} and {max=}")
    _C._compiler.mark_dynamic(t)


maybe_mark_dynamic = mark_dynamic


def mark_static(t: Any, index: int | Sequence[int] | None = None) -> None:
    """Changes nothing: code for any sizes is as fast as code for one."""


def mark_static_address(t: Any, guard: bool = True) -> None:
    """Changes nothing: compiled code takes its addresses as arguments."""
