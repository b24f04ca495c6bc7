"""Sizes that may vary between the calls of an exported program."""

import inspect
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

from .. import _C, nn
from .._tensor import Tensor
from ._signature import tensors_in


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


def _axes_of_each(value: Any, spec: Any) -> Iterator[Mapping[int, Any]]:
    """For each tensor within `value`, what `spec`, which has its structure, says about its axes."""
    if isinstance(value, Tensor):
        yield spec if isinstance(spec, Mapping) else dict(enumerate(spec or ()))
    elif spec is None:
        yield from ({} for _ in tensors_in(value))
    elif isinstance(value, Mapping) and isinstance(spec, Mapping) and spec.keys() <= value.keys():
        for key, item in value.items():
            yield from _axes_of_each(item, spec.get(key))
    elif isinstance(value, list | tuple) and isinstance(spec, Sequence) and len(spec) == len(value):
        for item, part in zip(value, spec, strict=True):
            yield from _axes_of_each(item, part)
    else:
        raise ValueError(f"export: dynamic_shapes has {spec!r} where the examples have another structure")


def dynamic_axes(module: nn.Module, args: Sequence[Any], kwargs: dict[str, Any], spec: Any) -> list[Any]:
    examples: Any = [*args, *kwargs.values()]
    if isinstance(spec, Mapping):
        examples = inspect.signature(module.forward).bind_partial(*args).arguments | kwargs
    return [
        _C._export.DynamicAxis(
            i, axis, dim.__name__ or f"input{i}_axis{axis}", dim is Dim.AUTO, None if dim.min == 2 else dim.min, dim.max
        )
        for i, axes in enumerate(_axes_of_each(examples, spec))
        for axis, dim in axes.items()
        if isinstance(dim, Dim)
    ]
