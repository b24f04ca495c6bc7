"""Views, and the ops that join and rearrange tensors."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

from ..._dtypes import dtype
from ...export._sizes import Size
from .._builder import Builder, UntranslatableError, Wire
from .table import translates

_BEFORE_THE_START = -(2**63) + 1


@translates("_view")
def _view(graph: Builder, x: Wire, shape: list[Size]) -> Wire:
    return x.reshape(shape)


@translates("_permute")
def _permute(graph: Builder, x: Wire, order: list[int]) -> Wire:
    return x.permute(order)


@translates("_expand")
def _expand(graph: Builder, x: Wire, shape: list[Size]) -> Wire:
    return x.expand(shape)


@translates("_slice")
def _slice(graph: Builder, x: Wire, axis: int, start: Size, length: Size, step: Size = 1) -> Wire:
    if (start, length) == (0, x.shape[axis]):
        return x
    return x.slice(axis, start, start + length * step, step) if length != 1 else x.slice(axis, start, start + 1)


@translates("_select")
def _select(graph: Builder, x: Wire, axis: int, index: Size) -> Wire:
    return x.apply("Gather", graph.size(index), axis=axis)


@translates("_split")
def _split(graph: Builder, x: Wire, axis: int, lengths: list[Size]) -> list[Wire]:
    starts = itertools.accumulate(lengths[:-1], initial=0)
    return [_slice(graph, x, axis, start, length) for start, length in zip(starts, lengths, strict=True)]


@translates("_unbind")
def _unbind(graph: Builder, x: Wire, axis: int) -> list[Wire]:
    return [_select(graph, x, axis, i) for i in range(graph.example_of(x.shape[axis]))]


@translates("_cat")
def _cat(graph: Builder, pieces: list[Wire], axis: int, lengths: list[Size], kind: dtype) -> Wire:
    filled = [each.to(kind) for each in pieces if each.shape[axis] != 0] or pieces[:1]
    return filled[0] if len(filled) == 1 else filled[0].apply("Concat", *filled[1:], axis=axis)


@translates("_flip")
def flip(graph: Builder, x: Wire, axes: list[int]) -> Wire:
    flipped = x
    for axis in axes:
        flipped = flipped.slice(axis, -1, _BEFORE_THE_START, -1)
    if axes == [0]:
        graph.notes["flipped", flipped.name] = x
    return flipped


def _positions(graph: Builder, shape: Sequence[Size], strides: Sequence[Size], offset: Size) -> Wire:
    """Where in memory each element of such a view lies."""
    positions = graph.size(offset)
    for axis, (size, stride) in enumerate(zip(shape, strides, strict=True)):
        positions += (graph.arange(size) * graph.size(stride)).reshape([size, *[1] * (len(shape) - 1 - axis)])
    return positions.with_shape(shape)


@translates("_unfold")
def _unfold(graph: Builder, x: Wire, axis: int, size: Size, step: Size) -> Wire:
    windows = x.apply("Gather", _positions(graph, [graph.result.shape[axis], size], [step, 1], 0), axis=axis)
    return windows.permute([*range(axis + 1), *range(axis + 2, len(x.shape) + 1), axis + 1])


@translates("_diagonal")
def _diagonal(graph: Builder, x: Wire, offset: int, rows: int, columns: int) -> Wire:
    others, width = [axis for axis in range(len(x.shape)) if axis not in (rows, columns)], x.shape[columns]
    flat = x.permute([*others, rows, columns]).reshape([*graph.result.shape[:-1], x.shape[rows] * width])
    first = offset if offset >= 0 else width * -offset
    return flat.apply("Gather", _positions(graph, graph.result.shape[-1:], [width + 1], first), axis=len(others))


@translates("_as_strided")
def _as_strided(graph: Builder, memory: Wire, shape: list[Size], strides: list[Size], offset: Size, *_: Any) -> Wire:
    return memory.reshape([math.prod(memory.shape)]).apply("Gather", _positions(graph, shape, strides, offset))


def _check_contiguous(graph: Builder, base: Wire, strides: list[Size]) -> None:
    for axis, stride in enumerate(strides):
        is_right = graph.fixed_value(stride - math.prod(base.shape[axis + 1 :])) == 0
        if not is_right and base.shape[axis] != 1 and 0 not in base.shape:
            raise UntranslatableError("needs a contiguous operand")


@translates("_read_window")
def _read_window(graph: Builder, base: Wire, base_strides: list[Size], *view: Any) -> Wire:
    _check_contiguous(graph, base, base_strides)
    return _as_strided(graph, base, *view)


@translates("_write_window")
def _write_window(
    graph: Builder, base: Wire, base_strides: list[Size], shape: list[Size], strides: list[Size], offset: Size, x: Wire
) -> Wire:
    _check_contiguous(graph, base, base_strides)
    count = [math.prod(shape)]
    positions, elements = _positions(graph, shape, strides, offset), x.to(base.dtype).expand(shape)
    flat = base.reshape([math.prod(base.shape)])
    return flat.apply("ScatterElements", positions.reshape(count), elements.reshape(count)).reshape(base.shape)


@translates("_write_slice")
def _write_slice(graph: Builder, x: Wire, source: Wire, axis: int, start: Size, length: Size, step: Size) -> Wire:
    source = source.to(x.dtype)
    if step == 1:
        before, after = x.slice(axis, 0, start), x.slice(axis, start + length, x.shape[axis])
        return before.apply("Concat", source, after, axis=axis)
    line = _positions(graph, [length], [step], start).reshape([length, *[1] * (len(x.shape) - 1 - axis)])
    return x.apply("ScatterElements", line.expand(source.shape), source, axis=axis)
