"""Tensors from Python's data, and the few functions that only rearrange the arguments of ops."""

import mmap
import sys
from collections.abc import Sequence
from typing import Any

from .. import _C, _dtypes
from .._tensor import Tensor
from ..overrides import _overridable


@_overridable
def tensor(
    data: Any,
    *,
    dtype: _dtypes.dtype | None = None,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """A new leaf that holds a copy of a number, nested lists, an array or a tensor."""
    made: Tensor = (
        _C.ops._to(data.detach(), dtype, copy=True) if isinstance(data, Tensor) else _C._from_data(data, dtype)
    )
    made = made.to(_C.get_default_device() if device is None and not isinstance(data, Tensor) else device)
    return made.requires_grad_() if requires_grad else made


def is_ndarray(value: Any) -> bool:
    """Whether this is a NumPy array, of any subclass. It does not import NumPy."""
    return "numpy" in sys.modules and isinstance(value, sys.modules["numpy"].ndarray)


def from_numpy(array: Any) -> Tensor:
    """A tensor over the array's own memory."""
    if not hasattr(array, "__array_interface__") or not hasattr(array, "base") or isinstance(array, float):
        raise TypeError(f"expected np.ndarray (got {type(array).__name__})")
    shared: Tensor = _C._from_buffer(array)
    # A write to a file that is mapped for reading would end the process.
    return _C._make_read_only(shared) if _is_mapped_for_reading(array) else shared


def _is_mapped_for_reading(array: Any) -> bool:
    while is_ndarray(array):
        array = array.base
    owner = array.obj if isinstance(array, memoryview) else array
    return isinstance(owner, mmap.mmap) and memoryview(owner).readonly


def as_tensor(data: Any, dtype: _dtypes.dtype | None = None, device: Any = None) -> Tensor:
    """Like `tensor`, but shares the memory and history of a tensor or an array where it can."""
    if is_ndarray(data):
        data = from_numpy(data)
    return data.to(device=device, dtype=dtype) if isinstance(data, Tensor) else tensor(data, dtype=dtype, device=device)


def sparse_coo_tensor(
    indices: Any,
    values: Any,
    size: Sequence[int] | None = None,
    *,
    dtype: _dtypes.dtype | None = None,
    device: Any = None,
    requires_grad: bool = False,
    check_invariants: bool | None = None,
    is_coalesced: bool | None = None,
) -> Tensor:
    """A sparse tensor with `values[i]` at the coordinates `indices[:, i]`. The indices are always checked."""
    indices, values = as_tensor(indices, _dtypes.int64, device), as_tensor(values, dtype, device)
    if size is None:
        extents = (indices.amax(1) + 1).tolist() if indices.numel() else [0] * len(indices)
        size = [*extents, *values.shape[1:]]
    made: Tensor = _C._sparse.coo_tensor(indices, values, size)
    if is_coalesced:
        made = made.coalesce()
    return made.requires_grad_() if requires_grad else made


def sparse_csr_tensor(
    crow_indices: Any,
    col_indices: Any,
    values: Any,
    size: Sequence[int] | None = None,
    *,
    dtype: _dtypes.dtype | None = None,
    device: Any = None,
    requires_grad: bool = False,
    check_invariants: bool | None = None,
) -> Tensor:
    """A sparse matrix whose row `i` has the entries from `crow_indices[i]` up to `crow_indices[i + 1]`.

    The indices are always checked. `check_invariants` also demands that the columns of each row ascend.
    """
    starts = as_tensor(crow_indices, device=device)
    columns = as_tensor(col_indices, None if len(col_indices) else starts.dtype, device)
    if size is None:
        size = [starts.numel() - 1, int(columns.max()) + 1 if columns.numel() else 0]
    made: Tensor = _C._sparse.csr_tensor(starts, columns, as_tensor(values, dtype, device), size)
    if check_invariants and not made.detach().to_sparse().indices()[1].equal(columns.long()):
        raise RuntimeError("sparse_csr_tensor: check_invariants demands that col_indices ascend within each row")
    return made.requires_grad_() if requires_grad else made


def is_tensor(value: Any, /) -> bool:
    """Whether this is a `Tensor`, of any subclass."""
    return isinstance(value, Tensor)


def where(condition: Tensor, *args: Any, **kwargs: Any) -> Any:
    """`where(condition, input, other)` chooses elementwise. `where(condition)` gives the coordinates where it holds."""
    return _C.ops.where(condition, *args, **kwargs) if args or kwargs else condition.nonzero(as_tuple=True)
