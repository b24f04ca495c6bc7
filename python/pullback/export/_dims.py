"""Sizes that may vary between the calls of an exported program."""

import contextlib
import inspect
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, TypeVar

from .. import _C, nn
from .._tensor import Tensor
from ._signature import registered_parts, tensors_in

_Result = TypeVar("_Result")


class Dim:
    """A size that may vary. Axes with the same `Dim` have the same size.

    Each call checks `min` and `max`. As in PyTorch, a `min` of 2 still admits a size of 1. `Dim.DYNAMIC` stands for a
    size that is unrelated to any other. So does `Dim.AUTO`, which becomes fixed if the code needs that.
    """

    AUTO: ClassVar["Dim"]
    DYNAMIC: ClassVar["Dim"]
    STATIC = None

    def __init__(self, name: str, *, min: int | None = None, max: int | None = None) -> None:
        if min is not None and max is not None and min > max:
            raise ValueError(f"Dim {name!r} cannot have min={min} above max={max}")
        self.__name__, self.min, self.max = name, min, max


Dim.AUTO, Dim.DYNAMIC = Dim(""), Dim("")


def dims(*names: str, min: int | None = None, max: int | None = None) -> tuple[Dim, ...]:
    """A `Dim` for each name."""
    return tuple(Dim(name, min=min, max=max) for name in names)


def _axes_of_each(value: Any, spec: Any) -> Iterator[Mapping[int, Any]]:
    """For each tensor within `value`, what `spec`, which has its structure, says about its axes."""
    if isinstance(value, Tensor):
        yield spec if isinstance(spec, Mapping) else dict(enumerate(spec or ()))
    elif spec is None:
        yield from ({} for _ in tensors_in(value))
    elif isinstance(value, Mapping) and isinstance(spec, Mapping) and spec.keys() <= value.keys():
        for key, item in value.items():
            yield from _axes_of_each(item, spec.get(key))
    elif isinstance(spec, Sequence) and (registered := registered_parts(value)):
        yield from _axes_of_each(registered[0], spec)
    elif isinstance(value, list | tuple) and isinstance(spec, Sequence) and len(spec) == len(value):
        for item, part in zip(value, spec, strict=True):
            yield from _axes_of_each(item, part)
    else:
        raise ValueError(f"export: dynamic_shapes has {spec!r} where the examples have another structure")


def axes_by_input(module: nn.Module, args: Sequence[Any], kwargs: dict[str, Any], spec: Any) -> list[Mapping[int, Any]]:
    """Reads `dynamic_shapes`, which has an entry for each argument, by name or in order."""
    if isinstance(spec, Mapping):
        return list(_axes_of_each(inspect.signature(module.forward).bind_partial(*args).arguments | kwargs, spec))
    return list(_axes_of_each([*args, *kwargs.values()], spec))


def dynamic_axes(by_input: Sequence[Mapping[int, Any]]) -> list[Any]:
    for axes in by_input:
        for dim in axes.values():
            if not isinstance(dim, Dim | int | None):
                raise TypeError(f"export: dynamic_shapes has {dim!r} where a Dim, a fixed size or None belongs")
    return [
        _C._export.DynamicAxis(
            i, axis, dim.__name__ or f"input{i}_axis{axis}", dim is Dim.AUTO, None if dim.min == 2 else dim.min, dim.max
        )
        for i, axes in enumerate(by_input)
        for axis, dim in axes.items()
        if isinstance(dim, Dim)
    ]


def with_free_sizes(
    attempt: Callable[[list[dict[int, Dim]]], _Result], examples: Sequence[Tensor]
) -> tuple[_Result, list[dict[int, Dim]]]:
    """Traces with every axis automatic. If the code cannot take that, only the first axes are, or else none.

    Axes that are equally long in the examples get no common name, so the code itself decides which must agree.
    """
    for count in (None, 1):
        axes = [dict.fromkeys(range(each.dim())[:count], Dim.AUTO) for each in examples]
        with contextlib.suppress(RuntimeError, TypeError):
            return attempt(axes), axes
    axes = [{} for _ in examples]
    return attempt(axes), axes
