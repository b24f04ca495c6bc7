"""Modules as stand-alone programs, which C++ can load, train and compile with no Python present.

`export` runs a module once on tensors without values, and records its ops as an `ExportedProgram`. A `Dim` marks a size
that may vary. C++ records, stores and runs the program, which knows only flat lists of tensors. This package maps
Python's nested arguments and results to those lists. It builds on `nn`, and may not import `compiler`.
"""

from collections.abc import Iterator, Mapping, Sequence
from importlib import import_module
from typing import TYPE_CHECKING, Any

from .. import _C, _pickled_names, nn
from .._tensor import Tensor
from ._dims import Dim, axes_by_input, dims, dynamic_axes
from ._runner import Runner
from ._trace import trace

if TYPE_CHECKING:
    from ._files import File
    from ._graph import Graph

__all__ = ["Dim", "ExportedProgram", "dims", "export", "load", "save"]


class ExportedProgram:
    """A list of ops with its tensors. `str` shows each op with the shape of its result and the path of its module."""

    def __init__(self, native: Any) -> None:
        self._native = native

    def module(self) -> nn.Module:
        """A module that runs the program. It shares the program's tensors, so training it trains those."""
        return Runner(self._native)

    @property
    def graph(self) -> "Graph":
        """Its `nodes` describe the stored tensors, the inputs, each op call and the output, in that order."""
        return import_module("._graph", __package__).Graph(self._native)

    @property
    def graph_module(self) -> nn.Module:
        """As `module()`, with the `graph` as an attribute, and `print_readable`."""
        return import_module("._graph", __package__).GraphModule(self._native)

    @property
    def state_dict(self) -> dict[str, Tensor]:
        return self.module().state_dict(keep_vars=True)

    def named_parameters(self) -> Iterator[tuple[str, nn.Parameter]]:
        return self.module().named_parameters()

    def parameters(self) -> Iterator[nn.Parameter]:
        return self.module().parameters()

    def named_buffers(self) -> Iterator[tuple[str, Tensor]]:
        return self.module().named_buffers()

    def buffers(self) -> Iterator[Tensor]:
        return self.module().buffers()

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
    axes = dynamic_axes(axes_by_input(mod, args, kwargs, dynamic_shapes))
    native, signature = trace(_C._export.export, mod, args, kwargs, axes)
    native.signature = signature.text()
    return ExportedProgram(native)


def save(ep: ExportedProgram, f: "File", *, extra_files: Mapping[str, str | bytes] | None = None) -> None:
    """Replaces the file atomically, or writes to a stream. `extra_files` are stored with the program."""
    import_module("._files", __package__).write(ep._native, f, extra_files)


def load(f: "File", *, extra_files: dict[str, Any] | None = None) -> ExportedProgram:
    """Fills `extra_files` with the text of those that were saved. A program is code: load only files that you trust."""
    native, stored = import_module("._files", __package__).read(f)
    if extra_files is not None:
        extra_files.update({name: contents.decode(errors="surrogateescape") for name, contents in stored.items()})
    return ExportedProgram(native)


_pickled_names.publish_exports(__name__)
