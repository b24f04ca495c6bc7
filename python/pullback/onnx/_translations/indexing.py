"""Ops that read and write at positions which tensors give."""

import math
from typing import Any

from .._builder import Builder, Wire, compute_dtype
from .table import translates


def _flat_positions(graph: Builder, x: Wire, indices: list[Wire], first: int, from_end: bool) -> Wire:
    """The positions that the indices give in the axes from `first` on, if those were one axis."""
    if len(indices) == 1:
        return indices[0]
    positions = None
    for index, size in zip(indices, map(graph.size, x.shape[first:]), strict=False):
        wrapped = (index < 0).where(index + size, index) if from_end else index
        positions = wrapped if positions is None else positions * size + wrapped
    assert positions is not None
    return positions


@translates("_index", "_embedding")
def _index(graph: Builder, x: Wire, indices: list[Wire], first: int, from_end: bool, *_: Any) -> Wire:
    last = first + len(indices)
    merged = x.reshape([*x.shape[:first], math.prod(x.shape[first:last]), *x.shape[last:]])
    return merged.apply("Gather", _flat_positions(graph, x, indices, first, from_end), axis=first)


@translates("_index_put")
def _index_put(
    graph: Builder, x: Wire, indices: list[Wire], first: int, from_end: bool, values: Wire, accumulate: bool
) -> Wire:
    last = first + len(indices)
    before, after = math.prod(x.shape[:first]), math.prod(x.shape[last:])
    common = values.shape[first : len(values.shape) - len(x.shape[last:])]
    count = math.prod(common)
    positions = _flat_positions(graph, x, indices, first, from_end).reshape([1, count, 1])
    merged, written = x.reshape([before, math.prod(x.shape[first:last]), after]), [before, count, after]
    return _scatter(graph, merged, 1, positions.expand(written), values.reshape(written), accumulate).reshape(x.shape)


@translates("_scatter")
def _scatter(graph: Builder, x: Wire, axis: int, index: Wire, source: Wire, accumulate: bool) -> Wire:
    if accumulate:
        wide = compute_dtype(x.dtype)
        return x.to(wide).apply("ScatterElements", index, source.to(wide), axis=axis, reduction="add")
    return x.apply("ScatterElements", index, source, axis=axis)


@translates("_gather")
def _gather(graph: Builder, x: Wire, axis: int, index: Wire) -> Wire:
    maxima = graph.notes.get(("maxima", x.unreshaped.name, graph.examples_of(x.shape), axis, index.unreshaped.name))
    return x.apply("GatherElements", index, axis=axis) if maxima is None else maxima.reshape(index.shape)
