"""Moves storages into memory that child processes share, whether those are forked or are sent the storage."""

import functools
import mmap
import os
import sys
import weakref
from collections.abc import Callable
from typing import Any

from .. import _C

_ALIGNMENT = 64
_PACKED_FILE_BYTES = 256 << 20

# For tensors and storages, how the queues and pipes of `multiprocessing` pickle them: shared memory is not copied.
queue_reducers: dict[type, Callable[[Any], Any]] = {}


@functools.cache
def _register_queue_reducers() -> None:
    """Runs when the process first has shared memory, and no sooner, because `multiprocessing` is slow to import."""
    from multiprocessing import reduction  # noqa: PLC0415

    for kind, reducer in queue_reducers.items():
        reduction.register(kind, reducer)


def starting_process() -> Any:
    """The child process whose arguments `multiprocessing` is pickling on this thread, or None."""
    context = sys.modules.get("multiprocessing.context")
    return context and context.get_spawning_popen()


class MemoryFile(mmap.mmap):
    """A mapping of a file that exists only in memory. Its pages cost nothing until they are touched."""

    descriptor: int
    address: int
    used: int

    @classmethod
    def from_descriptor(cls, descriptor: int) -> "MemoryFile":
        """Maps the file, and closes the descriptor when the mapping is dropped."""
        _register_queue_reducers()
        file = cls(descriptor, 0)
        file.descriptor, file.address, file.used = descriptor, _C._from_buffer(file).data_ptr(), 0
        weakref.finalize(file, os.close, descriptor)
        return file

    @classmethod
    def create(cls, size: int) -> "MemoryFile":
        descriptor = os.memfd_create("pullback")
        os.ftruncate(descriptor, size)
        return cls.from_descriptor(descriptor)

    def bytes_at(self, offset: int, size: int) -> Any:
        """A tensor over a part of the file."""
        return _C._from_buffer(_blocks.setdefault(self.address + offset, memoryview(self)[offset : offset + size]))

    def __reduce__(self) -> tuple[Any, ...]:
        descriptor = self.descriptor
        # A process that is being started gets its descriptors later, and cannot be given one twice.
        if (starting := starting_process()) is not None:
            descriptor = os.dup(descriptor)
            weakref.finalize(starting, os.close, descriptor)
        return _receive_file, (sys.modules["multiprocessing.reduction"].DupFd(descriptor),)


def _receive_file(handle: Any) -> MemoryFile:
    return MemoryFile.from_descriptor(handle.detach())


# The parts of files that storages use, by address.
_blocks: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
# For each child process that is being started, the file into which its arguments are being packed.
_packed_files: weakref.WeakKeyDictionary[Any, MemoryFile] = weakref.WeakKeyDictionary()


def _address(tensor: Any) -> int:
    has_bytes = _C._has_memory(tensor) and _C._storage_bytes(tensor) > 0
    return tensor.data_ptr() - tensor.storage_offset() * tensor.dtype.itemsize if has_bytes else 0


def block_of(tensor: Any) -> tuple[MemoryFile, int] | None:
    """The file that holds a tensor's storage, and where that starts in it."""
    address = _address(tensor)
    block = _blocks.get(address)
    return None if block is None else (block.obj, address - block.obj.address)


def _file_with_room(size: int) -> MemoryFile:
    """The arguments of a process are packed into few files, so that a large model does not use up the descriptors."""
    if (starting := starting_process()) is None:
        return MemoryFile.create(size)
    file = _packed_files.get(starting)
    if file is None or file.used + size > len(file):
        file = _packed_files[starting] = MemoryFile.create(max(size, _PACKED_FILE_BYTES))
    return file


def share(tensor: Any) -> None:
    """Moves a tensor's storage into a file, unless it is in one or has no bytes."""
    if _address(tensor) == 0 or block_of(tensor) is not None:
        return
    size = _C._storage_bytes(tensor)
    file = _file_with_room(size)
    _C._move_storage(tensor, file.bytes_at(file.used, size))
    file.used += size + -size % _ALIGNMENT
