"""Collectives that return new tensors, and can be differentiated. Each rank's loss counts, so gradients add up."""

from collections.abc import Callable, Sequence
from typing import Any

from ..._C import ops as _ops
from ..._tensor import Tensor
from ...autograd import Function
from .. import _collectives as plain
from .._collectives import ReduceOp
from .._groups import ProcessGroup, get_rank, get_world_size

_Map = Callable[[Tensor], Tensor]
_Group = ProcessGroup | None


class _Linear(Function):
    """A linear map of the ranks' tensors, given with its transpose."""

    @staticmethod
    def forward(ctx: Any, tensor: Tensor, apply: _Map, transpose: _Map) -> Tensor:
        ctx.maps = transpose, apply
        return apply(tensor)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return _Linear.apply(grad, *ctx.maps), None, None


def _check_linear(op: Any) -> None:
    if op not in (ReduceOp.SUM, ReduceOp.AVG):
        raise NotImplementedError(f"only sums and averages can be differentiated, not {op.name}")


def _filled(out: Tensor, collective: Callable[..., object], *args: Any, **options: Any) -> Tensor:
    collective(out, *args, **options)
    return out


def _copied_to(output: Tensor, result: Tensor) -> Tensor:
    output.detach().copy_(result.detach().reshape(output.shape))
    return result


def _gather_and_scatter(group: _Group) -> tuple[_Map, _Map]:
    size = get_world_size(group)
    return (
        lambda own: _filled(own.new_empty((size, *own.shape)), plain.all_gather_into_tensor, own, group),
        lambda rows: _filled(rows.new_empty(rows.shape[1:]), plain.reduce_scatter_tensor, rows, group=group),
    )


def all_reduce(tensor: Tensor, op: Any = ReduceOp.SUM, group: _Group = None) -> Tensor:
    """The reduction over ranks, as a new tensor whose gradient is reduced likewise."""

    def reduce(own: Tensor) -> Tensor:
        return _filled(own.clone(), plain.all_reduce, op, group)

    if tensor.requires_grad:
        _check_linear(op)
    return _Linear.apply(tensor, reduce, reduce)


def broadcast(tensor: Tensor, src: int, group: _Group = None) -> Tensor:
    """The source's tensor. The source gets the sum of every rank's gradient."""

    def collect(grad: Tensor) -> Tensor:
        total = _filled(grad.clone(), plain.reduce, src, group=group)
        return total if get_rank() == src else total.zero_()

    return _Linear.apply(tensor, lambda own: _filled(own.clone(), plain.broadcast, src, group), collect)


def all_gather(tensor: Tensor, group: _Group = None) -> tuple[Tensor, ...]:
    """Every rank's tensor. Each rank gets the sum of the gradients for its own."""
    return _Linear.apply(tensor, *_gather_and_scatter(group)).unbind(0)


def reduce_scatter(
    output: Tensor, input_list: Sequence[Tensor], op: Any = ReduceOp.SUM, group: _Group = None
) -> Tensor:
    """`output` gets the values, and the result has them with their history."""
    _check_linear(op)
    total = _Linear.apply(_ops.stack(list(input_list)), *reversed(_gather_and_scatter(group)))
    return _copied_to(output, total / get_world_size(group) if op is ReduceOp.AVG else total)


def all_to_all_single(
    output: Tensor,
    input: Tensor,
    output_split_sizes: Sequence[int] | None = None,
    input_split_sizes: Sequence[int] | None = None,
    group: _Group = None,
) -> Tensor:
    """`output` gets the values, and the result has them with their history."""

    def exchange(shape: Sequence[int], *sizes: Sequence[int] | None) -> _Map:
        return lambda own: _filled(own.new_empty(shape), plain.all_to_all_single, own, *sizes, group)

    there = exchange(output.shape, output_split_sizes, input_split_sizes)
    back = exchange(input.shape, input_split_sizes, output_split_sizes)
    return _copied_to(output, _Linear.apply(input, there, back))
