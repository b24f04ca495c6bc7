"""Modules as stand-alone programs, which C++ can load, train and compile with no Python present.

`export` runs a module once on tensors without values, and records its ops as an `ExportedProgram`. A `Dim` marks a size
that may vary. C++ records, stores and runs the program, which knows only flat lists of tensors. This package maps
Python's nested arguments and results to those lists. It builds on `nn`, and may not import `compiler`.
"""

import os
from collections.abc import Sequence
from typing import Any

from .. import _C, _pickled_names, nn
from .._tensor import Tensor
from ._dims import Dim, dynamic_axes
from ._runner import Runner
from ._trace import trace

__all__ = ["Dim", "ExportedProgram", "export", "load", "save"]


class ExportedProgram:
    """A list of ops with its tensors. `str` shows it."""

    def __init__(self, native: Any) -> None:
        self._native = native

    def module(self) -> nn.Module:
        """A module that runs the program. It shares the program's tensors, so training it trains those."""
        return Runner(self._native)

    @property
    def state_dict(self) -> dict[str, Tensor]:
        return self.module().state_dict(keep_vars=True)

    def __str__(self) -> str:
        return self._native.text()


def export(
    mod: nn.Module,
    args: Sequence[Any] | Tensor,
    kwargs: dict[str, Any] | None = None,
    *,
    dynamic_shapes: Any = None,
    strict: bool = False,
) -> ExportedProgram:
    """Runs a module once on tensors that have no values, and returns its ops with its weights, which it shares.

    `dynamic_shapes` has, for each argument by name or in order, a mapping from axes to `Dim`. Arguments that are not
    tensors, and the training mode, are fixed. What a list of ops cannot hold is refused.
    """
    if not isinstance(mod, nn.Module):
        raise TypeError(f"export: expected a module, got {type(mod).__name__}")
    args, kwargs = (args,) if isinstance(args, Tensor) else tuple(args), kwargs or {}
    native, signature = trace(_C._export.export, mod, args, kwargs, dynamic_axes(mod, args, kwargs, dynamic_shapes))
    native.signature = signature.text()
    return ExportedProgram(native)


def save(ep: ExportedProgram, f: str | os.PathLike[str]) -> None:
    """Replaces the file atomically."""
    ep._native.save(f)


def load(f: str | os.PathLike[str]) -> ExportedProgram:
    """A program is code: load only files that you trust."""
    return ExportedProgram(_C._export.Module.load(f))


_pickled_names.publish_exports(__name__)
