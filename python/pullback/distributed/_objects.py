"""Collectives and messages on Python objects. They are pickled, so the ranks must trust each other."""

import pickle
from collections.abc import Sequence
from typing import Any

from .._C import _distributed, _from_buffer
from .._C import ops as _ops
from .._dtypes import int64, uint8
from ._collectives import group_rank_of, recv, send
from ._groups import ProcessGroup, get_rank, get_world_size, is_non_member, native_group

_Group = ProcessGroup | None


def _exchange(value: Any, group: _Group, is_sender: bool = True) -> list[bytes]:
    return _distributed.all_gather_bytes(pickle.dumps(value) if is_sender else b"", native_group(group))


def _fill(target: list[Any], values: Sequence[Any]) -> None:
    if len(target) != len(values):
        raise ValueError(f"expected a list with room for {len(values)} objects, but it has {len(target)}")
    target[:] = values


def all_gather_object(object_list: list[Any], obj: Any, group: _Group = None) -> None:
    """`all_gather` for values that can be pickled. Unpickling trusts the other ranks."""
    if not is_non_member(group):
        _fill(object_list, [pickle.loads(each) for each in _exchange(obj, group)])


def gather_object(
    obj: Any,
    object_gather_list: list[Any] | None = None,
    dst: int | None = None,
    group: _Group = None,
    group_dst: int | None = None,
) -> None:
    """`gather` for values that can be pickled."""
    if is_non_member(group):
        return
    gathered = _exchange(obj, group)
    if get_rank(group) == group_rank_of(group, dst, group_dst, 0):
        _fill(object_gather_list or [], [pickle.loads(each) for each in gathered])


def broadcast_object_list(
    object_list: list[Any],
    src: int | None = None,
    group: _Group = None,
    device: Any = None,
    group_src: int | None = None,
) -> None:
    """`broadcast` for the entries of a list, which are pickled."""
    if is_non_member(group):
        return
    root = group_rank_of(group, src, group_src, 0)
    gathered = _exchange(object_list, group, get_rank(group) == root)
    if get_rank(group) != root:
        _fill(object_list, pickle.loads(gathered[root]))


def scatter_object_list(
    scatter_object_output_list: list[Any],
    scatter_object_input_list: list[Any] | None = None,
    src: int | None = None,
    group: _Group = None,
    group_src: int | None = None,
) -> None:
    """`scatter` for values that can be pickled. Each rank's arrives as the first entry of its list."""
    if is_non_member(group):
        return
    box = [scatter_object_input_list]
    broadcast_object_list(box, src, group, group_src=group_src)
    if box[0] is None or len(box[0]) != get_world_size(group):
        raise ValueError("scatter_object_list: the source needs one object for each rank")
    scatter_object_output_list[0] = box[0][get_rank(group)]


def send_object_list(
    object_list: list[Any],
    dst: int | None = None,
    group: _Group = None,
    device: Any = None,
    group_dst: int | None = None,
) -> None:
    """Pickles the entries of a list for another rank's `recv_object_list`."""
    data = _from_buffer(bytearray(pickle.dumps(object_list)))
    for message in (_ops.full((), len(data), dtype=int64), data):
        send(message, dst, group, group_dst=group_dst)


def recv_object_list(
    object_list: list[Any],
    src: int | None = None,
    group: _Group = None,
    device: Any = None,
    group_src: int | None = None,
) -> int:
    """Overwrites the entries of a list with those of a `send_object_list`."""
    if is_non_member(group):
        return -1
    length = _ops.empty((), dtype=int64)
    sender = recv(length, src, group, group_src=group_src)
    data = _ops.empty(length.item(), dtype=uint8)
    recv(data, sender, group)
    _fill(object_list, pickle.loads(data.numpy()))
    return sender
