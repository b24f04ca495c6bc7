"""Reads the arguments of `onnx.export` that name the inputs, the outputs and their dynamic axes."""

import contextlib
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from .. import nn
from .._tensor import Tensor
from ..export._dims import Dim

AxisNames = Mapping[str, Mapping[int, str] | Sequence[int]]


def completed(
    given: Sequence[str] | None, defaults: Sequence[str], parameter: str, taken: Sequence[str] = ()
) -> list[str]:
    """The given names, and then defaults that differ from them."""
    names = list(given or ())
    if len(names) > len(defaults):
        raise ValueError(f"onnx.export: {parameter} has {len(names)} names, but there are {len(defaults)} tensors")
    if len({*names, *taken}) < len(names) + len(taken):
        raise ValueError(f"onnx.export: the names of inputs and outputs must all differ, got {[*taken, *names]}")
    for default in defaults[len(names) :]:
        name = default
        while name in names or name in taken:
            name += "_"
        names.append(name)
    return names


def labels_of(dynamic_axes: AxisNames | None) -> dict[str, Mapping[int, str]]:
    """An axis that is only listed is named after its tensor."""
    return {
        name: axes if isinstance(axes, Mapping) else {axis: f"{name}_axis{axis}" for axis in axes}
        for name, axes in (dynamic_axes or {}).items()
    }


def warn_of_unknown(labels: Mapping[str, Any], names: Sequence[str]) -> None:
    if unknown := [name for name in labels if name not in names]:
        warnings.warn(f"onnx.export: dynamic_axes has {unknown}, but the inputs and outputs are {names}", stacklevel=3)


def as_dims(by_input: Sequence[Mapping[int, Any]], examples: Sequence[Tensor]) -> list[dict[int, Any]]:
    """Turns names into `Dim`s, and drops bounds, which ONNX cannot hold.

    A name is only a label, so if its axes differ in the examples, each length gets a size of its own.
    """
    lengths: dict[str, list[int]] = {}

    def dim_for(given: Any, length: int) -> Any:
        if isinstance(given, Dim) and given.__name__:
            return Dim(given.__name__)
        if not isinstance(given, str):
            return given
        known = lengths.setdefault(given, [])
        known += [] if length in known else [length]
        return Dim(given + "_" * known.index(length))

    return [
        {axis: dim_for(given, example.size(axis)) for axis, given in axes.items()}
        for axes, example in zip(by_input, examples, strict=True)
    ]


def upper_bounds(by_input: Sequence[Mapping[int, Any]]) -> dict[str, int]:
    dims = [dim for axes in by_input for dim in axes.values() if isinstance(dim, Dim)]
    return {dim.__name__: dim.max for dim in dims if dim.max is not None}


@contextlib.contextmanager
def in_mode(model: nn.Module, training: bool | None) -> Iterator[None]:
    """Sets the mode of every submodule, unless it is None, and gives each its own back afterwards."""
    before = {each: each.training for each in model.modules()}
    if training is not None and set(before.values()) != {training}:
        model.train(training)
    try:
        yield
    finally:
        for each, mode in before.items():
            each.training = mode
