"""Sparse tensors under their older names."""

from collections.abc import Sequence
from typing import Any

from . import _C, _dtypes
from ._creation import sparse_coo_tensor
from ._tensor import Tensor

mm, addmm = _C.ops.mm, _C.ops.addmm


def FloatTensor(indices: Any, values: Any, size: Sequence[int] | None = None) -> Tensor:
    return sparse_coo_tensor(indices, values, size, dtype=_dtypes.float32)
