"""Tensors over the memory of other libraries' objects."""

import os
from typing import Any

from .. import _C, _dtypes
from .._tensor import Tensor
from ..storage import UntypedStorage
from .creation import from_numpy, is_ndarray, tensor


def from_dlpack(ext_tensor: Any, *, device: Any = None, copy: bool | None = None) -> Tensor:
    """Shares the memory of anything with `__dlpack__`, or of a capsule."""
    capsule = ext_tensor
    if hasattr(ext_tensor, "__dlpack__"):
        try:
            capsule = ext_tensor.__dlpack__(max_version=(1, 0))
        except TypeError:
            capsule = ext_tensor.__dlpack__()
    return _C._from_dlpack(capsule).to(device, copy=bool(copy))


def to_dlpack(tensor: Tensor) -> Any:
    """A DLPack capsule over the tensor's own memory."""
    return _C._to_dlpack(tensor, False)


def frombuffer(
    buffer: Any, *, dtype: _dtypes.dtype, count: int = -1, offset: int = 0, requires_grad: bool = False
) -> Tensor:
    """A tensor over `count` elements of a buffer, starting at byte `offset`.

    If the buffer is read-only or misaligned, writes could not reach it, so the tensor refuses them.
    """
    data = memoryview(buffer).cast("B")
    end = len(data) if count < 0 else offset + count * dtype.itemsize
    if not 0 <= offset < end <= len(data) or (end - offset) % dtype.itemsize:
        raise ValueError(f"frombuffer: bytes {offset} to {end} of {len(data)} are not one or more elements of {dtype}")
    shared = _C._from_buffer(data[offset:end])
    if isinstance(data.obj, bytes):
        # Bytes never change, so a copy is as good as sharing them, and it may be written to.
        return shared.clone().view(dtype).requires_grad_(requires_grad)
    made = shared.view(dtype).requires_grad_(requires_grad)
    return _C._make_read_only(made) if data.readonly or made.data_ptr() != shared.data_ptr() else made


def from_file(
    filename: str | os.PathLike[str],
    shared: bool | None = None,
    size: int | None = 0,
    *,
    dtype: _dtypes.dtype | None = None,
    device: Any = None,
    requires_grad: bool = False,
) -> Tensor:
    """Maps the first `size` elements of a file. If it is `shared`, writes reach it, and it is made or grown to fit."""
    _dtypes.device(device or "cpu")._available()
    dtype = dtype or _C.get_default_dtype()
    storage = UntypedStorage.from_file(filename, bool(shared), (size or 0) * dtype.itemsize)
    return storage._elements(dtype).requires_grad_(requires_grad)


def asarray(
    obj: Any,
    *,
    dtype: _dtypes.dtype | None = None,
    device: Any = None,
    copy: bool | None = None,
    requires_grad: bool | None = None,
) -> Tensor:
    """A tensor from almost anything, over the same memory where that is possible."""
    shared = _shared_with(obj, dtype)
    made = tensor(obj, dtype=dtype, device=device) if shared is None else shared.to(device, dtype, copy=bool(copy))
    if copy is False and made is not shared:
        raise ValueError(f"asarray: copy=False, but this {type(obj).__name__} cannot be converted without a copy")
    if requires_grad is None or requires_grad == made.requires_grad:
        return made
    return made.detach().requires_grad_(requires_grad)


def _shared_with(obj: Any, dtype: _dtypes.dtype | None) -> Tensor | None:
    if isinstance(obj, Tensor):
        return obj
    if isinstance(obj, UntypedStorage):
        return obj._elements(dtype)
    if isinstance(obj, bytes | bytearray | memoryview) or hasattr(obj, "buffer_info"):
        return frombuffer(obj, dtype=dtype or _C.get_default_dtype())
    if is_ndarray(obj):
        return from_numpy(obj)
    return from_dlpack(obj) if hasattr(obj, "__dlpack__") or type(obj).__name__ == "PyCapsule" else None
