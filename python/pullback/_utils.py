"""What PyTorch keeps under this path: above all the functions that its files name to rebuild tensors."""

import copyreg
import importlib
from collections.abc import Sequence
from typing import Any

from . import _C
from ._tensor.pickling import (
    _rebuild_from_type_v2,
    _rebuild_meta_tensor_no_storage,
    _rebuild_sparse_tensor,
    _rebuild_tensor,
    _rebuild_tensor_v2,
    _rebuild_tensor_v3,
    _rebuild_wrapper,
)
from .nn.parameter import _rebuild_parameter, _rebuild_parameter_with_state

__all__ = [
    "_rebuild_from_type_v2",
    "_rebuild_meta_tensor_no_storage",
    "_rebuild_parameter",
    "_rebuild_parameter_with_state",
    "_rebuild_sparse_tensor",
    "_rebuild_tensor",
    "_rebuild_tensor_v2",
    "_rebuild_tensor_v3",
    "_rebuild_wrapper",
]


def _flatten_dense_tensors(tensors: Sequence[Any]) -> Any:
    return _C.ops.cat([tensor.reshape(-1) for tensor in tensors])


def _unflatten_dense_tensors(flat: Any, tensors: Sequence[Any]) -> tuple[Any, ...]:
    pieces = flat.split([tensor.numel() for tensor in tensors])
    return tuple(piece.view(tensor.shape) for piece, tensor in zip(pieces, tensors, strict=True))


def _element_size(dtype: Any) -> int:
    return dtype.itemsize


def _get_device_module(device_type: str) -> Any:
    return importlib.import_module(f"pullback.{device_type}")


def _op(name: str, is_method: bool) -> Any:
    return getattr(_C.TensorBase if is_method else _C.ops, name)


# A module may hold an op, such as its activation, and must still be pickled and copied.
copyreg.pickle(type(_C.ops.add), lambda op: (_op, (op.__name__, False)))
copyreg.pickle(type(vars(_C.TensorBase)["add"]), lambda op: (_op, (op.__name__, True)))
