"""Collectives and messages on Python objects. They are pickled, so the ranks must trust each other."""

import pickle
from collections.abc import Sequence
from typing import Any

from .._C import _distributed, _from_buffer
from .._C import ops as _ops
from .._dtypes import int64, uint8
from ._collectives import group_rank_of, recv, send
from ._groups import ProcessGroup, get_rank, is_non_member, native_group

_Group = ProcessGroup | None


def _fill(target: list[Any], values: Sequence[Any]) -> None:
    if len(target) != len(values):
        raise ValueError(f"expected a list with room for {len(values)} objects, but it has {len(target)}")
    target[:] = values


def all_gather_object(object_list: list[Any], obj: Any, group: _Group = None) -> None:
    """`all_gather` for values that can be pickled. Unpickling trusts the other ranks."""
    if not is_non_member(group):
        gathered = _distributed.all_gather_bytes(pickle.dumps(obj), native_group(group))
        _fill(object_list, [pickle.loads(each) for each in gathered])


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
    root = group_rank_of(group, dst, group_dst, 0)
    if gathered := _distributed.gather_bytes(pickle.dumps(obj), root, native_group(group)):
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
    is_root = get_rank(group) == root
    data = _distributed.broadcast_bytes(pickle.dumps(object_list) if is_root else b"", root, native_group(group))
    if not is_root:
        _fill(object_list, pickle.loads(data))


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
    root = group_rank_of(group, src, group_src, 0)
    objects = scatter_object_input_list if get_rank(group) == root else None
    data = _distributed.scatter_bytes([pickle.dumps(each) for each in objects or ()], root, native_group(group))
    scatter_object_output_list[0] = pickle.loads(data)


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
