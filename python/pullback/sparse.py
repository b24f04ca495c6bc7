"""Products and reductions of sparse tensors. Each works on the stored entries, and is differentiable in them."""

import math
from collections.abc import Sequence
from typing import Any

from . import _C, _dtypes
from ._C import ops as _ops
from ._functions.creation import sparse_coo_tensor
from ._tensor import Tensor


def _entries(tensor: Tensor) -> tuple[Tensor, Tensor]:
    merged = tensor.coalesce()
    return merged.indices(), merged.values()


def mm(sparse: Tensor, dense: Tensor, reduce: str = "sum") -> Tensor:
    """A COO or CSR matrix times a dense one, or the reverse. Unlike `@`, it gives the sparse one a sparse gradient.

    With a CSR matrix first, `reduce="mean"` divides each row of the product by the number of entries in that row.
    """
    if reduce not in ("sum", "mean"):
        raise NotImplementedError(f"sparse.mm: reduce must be 'sum' or 'mean', got {reduce!r}")
    product: Tensor = _C._sparse.mm(sparse, dense)
    if reduce == "mean":
        return product / _C._sparse.row_starts(sparse).diff().clamp(min=1).unsqueeze(1)
    return product


def sampled_addmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """`beta * input + alpha * mat1 @ mat2`, computed only at the entries of the CSR matrix `input`."""
    product: Tensor = _C._sparse.sampled_mm(input, mat1, mat2) * alpha
    return product.add(input, alpha=beta) if beta else product


def addmm(mat: Tensor, mat1: Tensor, mat2: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    """`beta * mat + alpha * mm(mat1, mat2)`."""
    product = mm(mat1, mat2) * alpha
    return product.add(mat, alpha=beta) if beta else product


def _axes_besides(name: str, input: Tensor, dims: Sequence[int]) -> list[int]:
    if input.dense_dim():
        raise NotImplementedError(f"sparse.{name}: the tensor must be sparse in every dimension")
    if not all(-input.dim() <= dim < input.dim() for dim in dims):
        raise IndexError(f"sparse.{name}: dim {list(dims)} is out of range for {input.dim()} dimensions")
    return sorted(set(range(input.dim())) - {dim % input.dim() for dim in dims})


def sum(input: Tensor, dim: int | Sequence[int] | None = None, dtype: _dtypes.dtype | None = None) -> Tensor:
    """The result is sparse unless no dimension is left."""
    indices, values = _entries(input)
    kept = [] if dim is None else _axes_besides("sum", input, [dim] if isinstance(dim, int) else dim)
    if not kept:
        return values.sum(dtype=dtype)
    return sparse_coo_tensor(indices[kept], values, [input.shape[axis] for axis in kept], dtype=dtype).coalesce()


def log_softmax(input: Tensor, dim: int, *, dtype: _dtypes.dtype | None = None) -> Tensor:
    """Entries that are not stored count as minus infinity."""
    indices, values = _entries(input)
    values = values.to(dtype)
    line = indices.new_zeros(len(values))
    for axis in _axes_besides("softmax", input, [dim]):
        line = line * input.shape[axis] + indices[axis]
    lines, line = _ops._unique(line, None, False, True)[:2]
    shifted = values - values.new_full(lines.shape, -math.inf).scatter_reduce(0, line, values.detach(), "amax")[line]
    totals = values.new_zeros(lines.shape).index_add(0, line, shifted.exp())
    return sparse_coo_tensor(indices, shifted - totals.log()[line], input.shape).coalesce()


def softmax(input: Tensor, dim: int, *, dtype: _dtypes.dtype | None = None) -> Tensor:
    """Entries that are not stored count as minus infinity."""
    indices, logs = _entries(log_softmax(input, dim, dtype=dtype))
    return sparse_coo_tensor(indices, logs.exp(), input.shape).coalesce()


def FloatTensor(indices: Any, values: Any, size: Sequence[int] | None = None) -> Tensor:
    """The older spelling of `sparse_coo_tensor`, for float32."""
    return sparse_coo_tensor(indices, values, size, dtype=_dtypes.float32)
