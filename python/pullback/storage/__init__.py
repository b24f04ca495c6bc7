"""The block of memory that a tensor and its views share.

An `UntypedStorage` counts in bytes and a `TypedStorage` in elements. The extension has no storage object of its own, so
each holds some tensor over the memory. `Tensor` imports this package, which therefore imports only `_dtypes`.
"""

import mmap
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from .. import _C, _dtypes
from . import _shared_memory


class UntypedStorage:
    """Bytes. It is made from their number, or from a list of them."""

    dtype = _dtypes.uint8
    _tensor: Any  # Any tensor over the memory.

    def __init__(self, size: Any = 0, *, device: Any = "cpu") -> None:
        if isinstance(size, int):
            self._tensor = _C.ops.empty(size, dtype=self.dtype, device=device)
        else:
            self._tensor = _C._from_data(size, self.dtype).to(device)

    @classmethod
    def _of(cls, tensor: Any) -> Self:
        _C._storage_bytes(tensor)  # Raises for a tensor that has none.
        made = object.__new__(cls)
        made._tensor = _C._over_storage(tensor, tensor.dtype, tensor.shape, tensor.stride(), tensor.storage_offset())
        return made

    @classmethod
    def from_file(cls, filename: str | os.PathLike[str], shared: bool = False, nbytes: int = 0) -> Self:
        """Maps the start of a file. If it is `shared`, writes reach it, and it is made or grown to fit."""
        if nbytes == 0:
            return cls()
        with Path(filename).open("a+b" if shared else "rb") as file:
            if (length := file.seek(0, os.SEEK_END)) < nbytes:
                if not shared:
                    raise RuntimeError(f"from_file: cannot map {nbytes} bytes of {filename}, which has {length}")
                file.truncate(nbytes)
            mapped = mmap.mmap(file.fileno(), nbytes, access=mmap.ACCESS_WRITE if shared else mmap.ACCESS_COPY)
        return cls._of(_C._from_buffer(mapped))

    @property
    def device(self) -> _dtypes.device:
        return self._tensor.device

    def nbytes(self) -> int:
        tensor = self._tensor
        if not tensor.is_meta:
            return _C._storage_bytes(tensor)
        last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
        return (tensor.storage_offset() + last + 1) * tensor.dtype.itemsize if tensor.numel() else 0

    def element_size(self) -> int:
        return self.dtype.itemsize

    def size(self) -> int:
        return self.nbytes() // self.element_size()

    __len__ = size

    def data_ptr(self) -> int:
        if self._tensor.is_meta or self.nbytes() == 0:
            return 0
        return self._tensor.data_ptr() - self._tensor.storage_offset() * self._tensor.dtype.itemsize

    def _elements(self, dtype: _dtypes.dtype | None = None) -> Any:
        """All the memory, as a vector."""
        dtype = dtype or self.dtype
        return _C._over_storage(self._tensor, dtype, [self.nbytes() // dtype.itemsize], [1], 0)

    def _buffer(self) -> memoryview:
        return memoryview(self._elements(_dtypes.uint8).numpy())

    def __getitem__(self, key: int | slice) -> Any:
        if not isinstance(key, slice):
            return self._elements()[key].item()
        if key.step not in (None, 1):
            raise RuntimeError(f"a storage can only be sliced with a step of 1, got {key.step}")
        start, stop, _ = key.indices(len(self))
        part = self._buffer()[start * self.element_size() : stop * self.element_size()]
        return self._of(_C._from_buffer(part).view(self.dtype))

    def __setitem__(self, key: int | slice, value: float) -> None:
        self._elements()[key] = value

    def __iter__(self) -> Iterator[Any]:
        return iter(self.tolist())

    def tolist(self) -> list[Any]:
        return self._elements().tolist()

    def copy_(self, source: "UntypedStorage", non_blocking: bool = False) -> Self:
        self._elements().copy_(source._elements())
        return self

    def clone(self) -> Self:
        whole = self.nbytes() % self._tensor.dtype.itemsize == 0
        return self._of(self._elements(self._tensor.dtype if whole else _dtypes.uint8).clone())

    def share_memory_(self) -> Self:
        """Moves to memory that child processes share. Every tensor over the storage follows."""
        _shared_memory.share(self._tensor)
        return self

    def is_shared(self) -> bool:
        return _shared_memory.block_of(self._tensor) is not None

    def cpu(self) -> Self:
        return self

    def untyped(self) -> "UntypedStorage":
        return UntypedStorage._of(self._tensor)

    def __deepcopy__(self, memo: dict[Any, Any]) -> Self:
        """Storages over the same memory get the same copy."""
        key = ("storage", self.data_ptr(), self.nbytes())
        if key not in memo:
            # The original stays alive, so that no other storage takes its address.
            memo[key] = (self.clone(), self)
        return self._of(memo[key][0]._tensor)

    def __reduce__(self) -> tuple[Any, ...]:
        """What a process is given as it starts moves to shared memory. Any other pickle holds a copy."""
        if _shared_memory.starting_process() is not None and self.share_memory_().is_shared():
            return self._reduce_shared()
        return _from_bytes, (type(self), bytes(self._buffer()))

    def _reduce_shared(self) -> tuple[Any, ...]:
        return _from_block, (type(self), self.nbytes(), _shared_memory.block_of(self._tensor))

    def __repr__(self) -> str:
        return f"[torch.storage.{type(self).__name__}(device={self.device}) of size {len(self)}]"


class TypedStorage(UntypedStorage):
    """A storage that counts in elements. Each older dtype has a subclass, by whose name files give the dtype."""

    @classmethod
    def from_file(cls, filename: str | os.PathLike[str], shared: bool = False, size: int = 0) -> Self:
        """Maps the first `size` elements of a file."""
        return super().from_file(filename, shared, size * cls.dtype.itemsize)


def _typed(name: str, dtype: _dtypes.dtype) -> type[TypedStorage]:
    members = {"dtype": dtype, "__module__": "pullback", "__doc__": f"A storage of {dtype}."}
    return type(f"{name}Storage", (TypedStorage,), members)


_TYPED = {dtype: _typed(name, dtype) for dtype, name in _dtypes.TYPE_NAMES.items()}


def _from_bytes(kind: type[UntypedStorage], data: bytes) -> UntypedStorage:
    storage = kind(len(data) // kind.dtype.itemsize)
    storage._buffer()[:] = data
    return storage


def _from_block(kind: type[UntypedStorage], size: int, block: tuple[_shared_memory.MemoryFile, int]) -> UntypedStorage:
    file, offset = block
    return kind._of(file.bytes_at(offset, size))


def _reduce_for_queue(storage: UntypedStorage) -> tuple[Any, ...]:
    return storage._reduce_shared() if storage.is_shared() else storage.__reduce__()


_shared_memory.queue_reducers.update(dict.fromkeys((UntypedStorage, *_TYPED.values()), _reduce_for_queue))
