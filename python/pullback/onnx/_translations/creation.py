"""Ops that make, fill and convert tensors. Random ones draw from the runtime's generator."""

from typing import Any

from ..._dtypes import dtype, float32, float64
from ...export._sizes import Size
from .._builder import Builder, Wire
from .table import translates

translates("_size")(Builder.size)


@translates("_iota")
def _iota(graph: Builder, count: Size, *_: Any) -> Wire:
    return graph.arange(count)


@translates("_full")
def _full(graph: Builder, prototype: Wire | None, shape: list[Size], value: Any, kind: dtype, *_: Any) -> Wire:
    return graph.constant(0 if value is None else value, kind).expand(shape)


@translates("_empty_strided")
def _empty_strided(graph: Builder, shape: list[Size], strides: list[Size], kind: dtype, *_: Any) -> Wire:
    return graph.constant(0, kind).expand(shape)


@translates("_to_copy", "_alias", "detach", "_require", "_require_all")
def _unchanged(graph: Builder, x: Wire, *_: Any) -> Wire:
    return x


@translates("copy")
def _copy(graph: Builder, target: Wire, source: Wire, *_: Any) -> Wire:
    return source.to(target.dtype).expand(target.shape)


def _drawn(graph: Builder, op: str, shape: list[Size], kind: dtype) -> Wire:
    return graph.constant(0, float64 if kind == float64 else float32).expand(shape).apply(op)


@translates("_rand")
def _rand(graph: Builder, shape: list[Size], kind: dtype, *_: Any) -> Wire:
    return _drawn(graph, "RandomUniformLike", shape, kind)


@translates("_randn")
def _randn(graph: Builder, shape: list[Size], kind: dtype, *_: Any) -> Wire:
    return _drawn(graph, "RandomNormalLike", shape, kind)


@translates("_randint")
def _randint(
    graph: Builder, shape: list[Size], kind: dtype, device: Any, seed: int, offset: int, low: int, high: int
) -> Wire:
    return (_rand(graph, shape, float64) * float(high - low)).apply("Floor") + float(low)


@translates("_bernoulli")
def _bernoulli(graph: Builder, shape: list[Size], kind: dtype, device: Any, seed: int, offset: int, p: float) -> Wire:
    return _rand(graph, shape, float32) < p
