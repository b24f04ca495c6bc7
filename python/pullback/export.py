"""Modules as stand-alone programs, which C++ can load, train and compile with no Python present."""

import inspect
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

from . import _C, nn
from ._tensor import Tensor
from .utils import _pytree as pytree

__all__ = ["Dim", "ExportedProgram", "export", "load", "save"]

_Role = _C._export.Role


class Dim:
    """A size that may vary. Axes with the same `Dim` have the same size. `min` and `max` are not enforced.

    `Dim.DYNAMIC` is one of its own. `Dim.AUTO` is too, but becomes fixed if the code needs that.
    """

    AUTO: ClassVar["Dim"]
    DYNAMIC: ClassVar["Dim"]
    STATIC = None

    def __init__(self, name: str, *, min: int | None = None, max: int | None = None) -> None:
        self.name = name


Dim.AUTO, Dim.DYNAMIC = Dim(""), Dim("")


class _Runner(nn.Module):
    """Takes the tensors of the example in order, and returns one tensor or a tuple."""

    def __init__(self, native: Any) -> None:
        super().__init__()
        self._native = native
        self._places: list[tuple[nn.Module, str]] = []
        for stored in native.tensors():
            *path, name = stored.name.split(".")
            owner: nn.Module = self
            for step in path:
                if step not in owner._modules:
                    owner.add_module(step, nn.Module())
                owner = getattr(owner, step)
            if stored.role == _Role.parameter:
                owner.register_parameter(name, nn.Parameter(stored.tensor.detach(), stored.tensor.requires_grad))
            else:
                owner.register_buffer(name, stored.tensor.detach(), persistent=stored.role == _Role.buffer)
            self._places.append((owner, name))

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        results = self._native.run(_tensors_in((args, kwargs)), [getattr(*place) for place in self._places])
        return results[0] if len(results) == 1 else results


class ExportedProgram:
    """A list of ops with its tensors. `str` shows it."""

    def __init__(self, native: Any) -> None:
        self._native = native

    def module(self) -> nn.Module:
        """A module that runs the program. It shares the program's tensors, so training it trains those."""
        return _Runner(self._native)

    @property
    def state_dict(self) -> dict[str, Tensor]:
        return {stored.name: stored.tensor for stored in self._native.tensors() if stored.role != _Role.constant}

    def __str__(self) -> str:
        return self._native.text()


def _tensors_in(tree: Any) -> list[Tensor]:
    return [leaf for leaf in pytree.tree_flatten(tree)[0] if isinstance(leaf, Tensor)]


def _axes_of_each(value: Any, spec: Any) -> Iterator[Mapping[int, Any]]:
    """For each tensor within `value`, what `spec`, which has its structure, says about its axes."""
    if isinstance(value, Tensor):
        yield spec if isinstance(spec, Mapping) else dict(enumerate(spec or ()))
    elif spec is None:
        yield from ({} for _ in _tensors_in(value))
    elif isinstance(value, Mapping) and isinstance(spec, Mapping) and spec.keys() <= value.keys():
        for key, item in value.items():
            yield from _axes_of_each(item, spec.get(key))
    elif isinstance(value, list | tuple) and isinstance(spec, Sequence) and len(spec) == len(value):
        for item, part in zip(value, spec, strict=True):
            yield from _axes_of_each(item, part)
    else:
        raise ValueError(f"export: dynamic_shapes has {spec!r} where the examples have another structure")


def _dynamic_axes(module: nn.Module, args: Sequence[Any], kwargs: dict[str, Any], spec: Any) -> list[Any]:
    examples: Any = [*args, *kwargs.values()]
    if isinstance(spec, Mapping):
        examples = inspect.signature(module.forward).bind_partial(*args).arguments | kwargs
    return [
        _C._export.DynamicAxis(i, axis, dim.name or f"input{i}_axis{axis}", dim is Dim.AUTO)
        for i, axes in enumerate(_axes_of_each(examples, spec))
        for axis, dim in axes.items()
        if isinstance(dim, Dim)
    ]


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
    leaves, spec = pytree.tree_flatten((args, kwargs))

    def flat(inputs: Sequence[Tensor]) -> list[Tensor]:
        remaining = iter(inputs)
        own_args, own_kwargs = pytree.tree_unflatten(
            (next(remaining) if isinstance(x, Tensor) else x for x in leaves), spec
        )
        results = [leaf for leaf in pytree.tree_flatten(mod(*own_args, **own_kwargs))[0] if leaf is not None]
        for result in results:
            if not isinstance(result, Tensor):
                raise NotImplementedError(f"export: the module returns a {type(result).__name__}, which is no tensor")
        return results

    known = [_C._export.StoredTensor(*entry, _Role.parameter) for entry in mod.named_parameters()]
    known += [_C._export.StoredTensor(*entry, _Role.buffer) for entry in mod.named_buffers()]
    attributes = [(each, dict(vars(each)), dict(each._buffers)) for each in mod.modules()]
    try:
        native = _C._export.export(flat, _tensors_in(leaves), known, _dynamic_axes(mod, args, kwargs, dynamic_shapes))
    finally:
        rebound = _restore(attributes)
    if rebound:
        raise NotImplementedError(
            f"export: the module assigns a tensor to {rebound[0]!r}; write to it in place instead"
        )
    return ExportedProgram(native)


def _restore(attributes: list[tuple[nn.Module, dict[str, Any], dict[str, Any]]]) -> list[str]:
    """Takes tensors without values out of the modules again, and returns the names under which they were put."""
    names = []
    for module, plain, buffers in attributes:
        for table, before in ((vars(module), plain), (module._buffers, buffers)):
            for name in [
                name for name, value in table.items() if isinstance(value, Tensor) and value is not before.get(name)
            ]:
                names.append(name)
                table[name] = before.get(name)
    return names


def save(ep: ExportedProgram, f: str | os.PathLike[str]) -> None:
    """Replaces the file atomically."""
    ep._native.save(f)


def load(f: str | os.PathLike[str]) -> ExportedProgram:
    """A program is code: load only files that you trust."""
    return ExportedProgram(_C._export.Module.load(f))
