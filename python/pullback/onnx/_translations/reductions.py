"""Reductions, running totals and orderings."""

import functools

from ..._dtypes import dtype, int64
from ...export._sizes import Size
from .._builder import Builder, UntranslatableError, Wire, compute_dtype
from .table import translates

_REDUCTIONS = {
    "_amax": "ReduceMax",
    "_amin": "ReduceMin",
    "_prod": "ReduceProd",
    "_sum": "ReduceSum",
}


def _reduced(op: str, graph: Builder, x: Wire, axes: list[int], keepdim: bool, kind: dtype) -> Wire:
    return (x if kind.is_floating_point else x.to(kind)).to(compute_dtype(kind)).reduce(op, axes, keepdim)


for _name, _op in _REDUCTIONS.items():
    translates(_name)(functools.partial(_reduced, _op))


@translates("_sum_of_squares")
def _sum_of_squares(graph: Builder, x: Wire, axes: list[int], keepdim: bool, kind: dtype) -> Wire:
    wide = x.to(compute_dtype(kind))
    return (wide * wide).reduce("ReduceSum", axes, keepdim)


@translates("_cumsum")
def _cumsum(graph: Builder, x: Wire, axis: int) -> Wire:
    return x.to(compute_dtype(x.dtype)).apply("CumSum", graph.size(axis))


@translates("_cumprod")
def _cumprod(graph: Builder, x: Wire, axis: int) -> Wire:
    """A scan in steps that double, whose number depends on the length."""
    if not isinstance(length := x.shape[axis], int):
        raise UntranslatableError(f"cannot run along the dynamic size {length}")
    products, reach = x.to(compute_dtype(x.dtype)), 1
    while reach < length:
        later = products.slice(axis, 0, length - reach) * products.slice(axis, reach, length)
        products, reach = products.slice(axis, 0, reach).apply("Concat", later, axis=axis), 2 * reach
    return products


@translates("_arg_extreme")
def _arg_extreme(graph: Builder, x: Wire, axis: int, largest: bool) -> Wire:
    return graph.node("ArgMax" if largest else "ArgMin", [x.widened()], int64, axis=axis, keepdims=1)


@translates("_argsort")
def _argsort(graph: Builder, x: Wire, axis: int, count: Size, descending: bool) -> Wire:
    if count == 0:
        return graph.constant(0, int64).expand(graph.result.shape)
    wide = x.widened()
    inputs = [wide, graph.sizes([count])]
    return graph.node_with_results("TopK", inputs, [wide.dtype, int64], axis=axis, largest=int(descending))[1]


@translates("_arg_select")
def _arg_select(graph: Builder, x: Wire, axis: int, ranks: Wire) -> Wire:
    order = _argsort(graph, x, axis, x.shape[axis], descending=False)
    return order.apply("GatherElements", ranks.expand(graph.result.shape), axis=axis)
