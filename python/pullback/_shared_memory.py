"""Tensors in memory that child processes share, whether they are forked or are sent the tensor."""

import mmap
import os
import weakref
from multiprocessing import context, reduction
from typing import Any

from . import _C, _dtypes
from ._tensor import Tensor
from .nn import Parameter


class _Block(mmap.mmap):
    descriptor: int


_blocks: "weakref.WeakValueDictionary[int, _Block]" = weakref.WeakValueDictionary()  # By address.


def _map(descriptor: int, dtype: _dtypes.dtype, *geometry: Any) -> Tensor:
    """Takes over the descriptor."""
    block = _Block(descriptor, 0)
    block.descriptor = descriptor
    weakref.finalize(block, os.close, descriptor)
    memory = _C._from_buffer(block)
    _blocks[memory.data_ptr()] = block
    return _C._over_storage(memory, dtype, *geometry)


def _geometry(tensor: Any) -> tuple[Any, ...]:
    return tensor.dtype, tensor.shape, tensor.stride(), tensor.storage_offset()


def block_of(tensor: Any) -> _Block | None:
    return _blocks.get(tensor.untyped_storage().data_ptr()) if _C._has_memory(tensor) else None


def share(tensor: Any) -> None:
    storage = tensor.untyped_storage()
    if block_of(tensor) is None and storage.data_ptr() != 0:
        descriptor = os.memfd_create("pullback")
        os.ftruncate(descriptor, storage.nbytes())
        shared = _map(descriptor, *_geometry(tensor))
        shared.untyped_storage().copy_(storage)
        tensor.data = shared


def _receive(handle: Any, geometry: tuple[Any, ...], cls: type, requires_grad: bool) -> Tensor:
    return _C._as_type(cls, _map(handle.detach(), *geometry), False).requires_grad_(requires_grad)


def _send(tensor: Tensor) -> tuple[Any, ...]:
    if (block := block_of(tensor)) is None:
        return tensor.__reduce_ex__(2)
    descriptor = block.descriptor
    # A process that is being started cannot be given one descriptor twice.
    if (starting := context.get_spawning_popen()) is not None:
        descriptor = os.dup(descriptor)
        weakref.finalize(starting, os.close, descriptor)
    return _receive, (reduction.DupFd(descriptor), _geometry(tensor), type(tensor), tensor.requires_grad)


reduction.register(Tensor, _send)
reduction.register(Parameter, _send)
