"""Collectives and messages on plain tensors.

`src` and `dst` are ranks of the world, and `group_src` and `group_dst` ranks of the group. With `async_op`, a call
returns a `Work`. On a rank outside the group it does nothing.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from .._C import _distributed
from .._tensor import Tensor
from ..futures import Future
from ._groups import ProcessGroup, get_global_rank, get_rank, get_world_size, is_non_member, native_group

ReduceOp = _distributed.ReduceOp
ReduceOp.RedOpType = ReduceOp
_Kind = _distributed.Kind
_Group = ProcessGroup | None


class Work:
    """Communication that goes on in the background. Leave its tensors alone until it has been waited for."""

    def __init__(self, native: Any, timeout: timedelta | None = None, outputs: Sequence[Tensor] = ()) -> None:
        self._native, self._timeout, self._outputs = native, timeout, list(outputs)
        self._futures: list[Future[list[Tensor]]] = []

    def wait(self, timeout: timedelta | None = None) -> bool:
        """Without a `timeout`, the limit is the group's."""
        timeout = timeout or self._timeout
        deadline = time.monotonic() + (timeout or timedelta()).total_seconds()
        while timeout and not self.is_completed():
            if time.monotonic() > deadline:
                raise RuntimeError(f"the wait for a collective or a message has timed out after {timeout}")
            time.sleep(1e-4)
        self._native.wait()
        while self._futures:
            self._futures.pop(0).set_result(self._outputs)
        return True

    def is_completed(self) -> bool:
        return self._native.is_completed()

    def result(self) -> list[Tensor]:
        """The tensors that it writes."""
        return self._outputs

    def get_future(self) -> Future[list[Tensor]]:
        """A future of `result()`. Its callbacks run on the thread that waits for it, or finds it done."""
        future: Future[list[Tensor]] = Future()
        future._advance = self._advance
        self._futures.append(future)
        return future

    def _advance(self, blocks: bool) -> None:
        if blocks or self.is_completed():
            self.wait()

    def _source_rank(self) -> int:
        return self._native.source()


def group_rank_of(group: _Group, rank: int | None, group_rank: int | None, default: int | None = None) -> int:
    if rank is not None and group_rank is not None:
        raise ValueError("give a rank of the world or a rank of the group, not both")
    if is_non_member(group):
        return 0
    if rank is not None:
        return native_group(group).rank_of(rank)
    if (found := default if group_rank is None else group_rank) is None:
        raise ValueError("give the other rank, as a rank of the world or of the group")
    return found


def _communicate(
    kind: Any,
    group: _Group,
    async_op: bool,
    outputs: Sequence[Tensor] | None = None,
    inputs: Sequence[Tensor] | None = None,
    *,
    root: int = 0,
    op: Any = ReduceOp.SUM,
    tag: int = 0,
) -> Any:
    if is_non_member(group):
        return None
    for tensors in (outputs, inputs):
        if tensors is not None and not (
            isinstance(tensors, list | tuple) and all(isinstance(t, Tensor) for t in tensors)
        ):
            raise TypeError(f"{kind.name}: an argument is not the tensor, or the list of tensors, that it must be")
    work = _distributed.communicate(kind, native_group(group), outputs or (), inputs or (), root, op, tag, async_op)
    return Work(work, outputs=outputs or ()) if async_op else None


def _pieces(whole: Tensor, group: _Group, sizes: Sequence[int] | None = None) -> Sequence[Tensor]:
    """Splits a tensor along its first axis into one piece for each rank."""
    if is_non_member(group):
        return ()
    count = get_world_size(group)
    if whole.dim() == 0 or not (len(sizes) == count if sizes else len(whole) % count == 0):
        raise ValueError(f"a tensor of shape {list(whole.shape)} cannot be dealt to {count} ranks")
    return whole.detach().split(list(sizes or [len(whole) // count] * count))


def all_reduce(tensor: Tensor, op: Any = ReduceOp.SUM, group: _Group = None, async_op: bool = False) -> Any:
    """Replaces `tensor` on every rank by the reduction of all of them."""
    return _communicate(_Kind.all_reduce, group, async_op, [tensor], op=op)


def reduce(
    tensor: Tensor,
    dst: int | None = None,
    op: Any = ReduceOp.SUM,
    group: _Group = None,
    async_op: bool = False,
    group_dst: int | None = None,
) -> Any:
    """Replaces the destination's `tensor` by the reduction of every rank's."""
    return _communicate(_Kind.reduce, group, async_op, [tensor], root=group_rank_of(group, dst, group_dst), op=op)


def broadcast(
    tensor: Tensor, src: int | None = None, group: _Group = None, async_op: bool = False, group_src: int | None = None
) -> Any:
    """Overwrites `tensor` on every rank with the source's."""
    return _communicate(_Kind.broadcast, group, async_op, [tensor], root=group_rank_of(group, src, group_src))


def all_gather(tensor_list: Sequence[Tensor], tensor: Tensor, group: _Group = None, async_op: bool = False) -> Any:
    """Fills `tensor_list` with every rank's `tensor`, in the order of ranks."""
    return _communicate(_Kind.all_gather, group, async_op, tensor_list, [tensor])


def all_gather_lists(lists: Sequence[Sequence[Tensor]], group: _Group) -> None:
    """Each list has one tensor for each rank, which gives its values to the others. All travel in one collective."""
    rank = get_rank(group)
    _communicate(_Kind.all_gather, group, False, [each for row in lists for each in row], [row[rank] for row in lists])


def all_gather_into_tensor(
    output_tensor: Tensor, input_tensor: Tensor, group: _Group = None, async_op: bool = False
) -> Any:
    """Fills one tensor with every rank's input, joined along the first axis."""
    return all_gather(_pieces(output_tensor, group), input_tensor, group, async_op)


def gather(
    tensor: Tensor,
    gather_list: Sequence[Tensor] | None = None,
    dst: int | None = None,
    group: _Group = None,
    async_op: bool = False,
    group_dst: int | None = None,
) -> Any:
    """Fills the destination's list with every rank's `tensor`."""
    root = group_rank_of(group, dst, group_dst, 0)
    return _communicate(
        _Kind.gather, group, async_op, gather_list if get_rank(group) == root else None, [tensor], root=root
    )


def scatter(
    tensor: Tensor,
    scatter_list: Sequence[Tensor] | None = None,
    src: int | None = None,
    group: _Group = None,
    async_op: bool = False,
    group_src: int | None = None,
) -> Any:
    """Fills `tensor` on rank i with the i-th entry of the source's list."""
    root = group_rank_of(group, src, group_src, 0)
    return _communicate(
        _Kind.scatter, group, async_op, [tensor], scatter_list if get_rank(group) == root else None, root=root
    )


def reduce_scatter(
    output: Tensor, input_list: Sequence[Tensor], op: Any = ReduceOp.SUM, group: _Group = None, async_op: bool = False
) -> Any:
    """Gives rank i the reduction of every rank's i-th input."""
    return _communicate(_Kind.reduce_scatter, group, async_op, [output], input_list, op=op)


def reduce_scatter_tensor(
    output: Tensor, input: Tensor, op: Any = ReduceOp.SUM, group: _Group = None, async_op: bool = False
) -> Any:
    """`reduce_scatter` for one tensor, which is split into equal pieces along its first axis."""
    return reduce_scatter(output, _pieces(input, group), op, group, async_op)


def all_to_all(
    output_tensor_list: Sequence[Tensor],
    input_tensor_list: Sequence[Tensor],
    group: _Group = None,
    async_op: bool = False,
) -> Any:
    """Sends the i-th input to rank i, and fills the i-th output from it."""
    return _communicate(_Kind.all_to_all, group, async_op, output_tensor_list, input_tensor_list)


def all_to_all_single(
    output: Tensor,
    input: Tensor,
    output_split_sizes: Sequence[int] | None = None,
    input_split_sizes: Sequence[int] | None = None,
    group: _Group = None,
    async_op: bool = False,
) -> Any:
    """`all_to_all` for one tensor, which is split along its first axis: into equal pieces, unless sizes are given."""
    return all_to_all(
        _pieces(output, group, output_split_sizes), _pieces(input, group, input_split_sizes), group, async_op
    )


def barrier(
    group: _Group = None, async_op: bool = False, device_ids: Any = None, timeout: timedelta | None = None
) -> Any:
    """Waits until every rank of the group has called it, and raises after `timeout`."""
    work = _communicate(_Kind.barrier, group, async_op or timeout is not None)
    if work is None or async_op:
        return work and Work(work._native, timeout)
    work.wait(timeout)
    return None


def monitored_barrier(group: _Group = None, timeout: timedelta | None = None, wait_all_ranks: bool = False) -> None:
    """A `barrier` that raises after `timeout`."""
    barrier(group, timeout=timeout)


def isend(
    tensor: Tensor, dst: int | None = None, group: _Group = None, tag: int = 0, group_dst: int | None = None
) -> Any:
    """Starts a `send`. The tensor must not change until the work is done."""
    return _communicate(_Kind.send, group, True, None, [tensor], root=group_rank_of(group, dst, group_dst), tag=tag)


def irecv(
    tensor: Tensor, src: int | None = None, group: _Group = None, tag: int = 0, group_src: int | None = None
) -> Any:
    """Starts a `recv`. Without a source, it takes a message from any rank."""
    return _communicate(_Kind.recv, group, True, [tensor], root=group_rank_of(group, src, group_src, -1), tag=tag)


def send(
    tensor: Tensor, dst: int | None = None, group: _Group = None, tag: int = 0, group_dst: int | None = None
) -> None:
    """Sends a tensor to the `recv` with the same tag on another rank."""
    _communicate(_Kind.send, group, False, None, [tensor], root=group_rank_of(group, dst, group_dst), tag=tag)


def recv(
    tensor: Tensor, src: int | None = None, group: _Group = None, tag: int = 0, group_src: int | None = None
) -> int:
    """Fills `tensor` with another rank's `send`, and returns the sender's rank in the world."""
    if is_non_member(group):
        return -1
    root = group_rank_of(group, src, group_src, -1)
    if root >= 0:
        _communicate(_Kind.recv, group, False, [tensor], root=root, tag=tag)
        return get_global_rank(group, root)
    work = irecv(tensor, None, group, tag)
    work.wait()
    return work._source_rank()


@dataclass
class P2POp:
    op: Callable[..., Any]
    tensor: Tensor
    peer: int | None = None
    group: _Group = None
    tag: int = 0
    group_peer: int | None = None

    def __post_init__(self) -> None:
        if self.op not in (isend, irecv):
            raise ValueError("P2POp: the op must be isend or irecv")


def batch_isend_irecv(p2p_op_list: Sequence[P2POp]) -> list[Work]:
    """Starts these sends and receives, and returns what to wait on."""
    return [each.op(each.tensor, each.peer, each.group, each.tag, each.group_peer) for each in p2p_op_list]
