"""Tensors as pickles. The functions that rebuild them have the names and arguments that PyTorch's files refer to."""

import collections
from collections.abc import Callable, Sequence
from typing import Any

from .. import _C, _dtypes, _pickled_names
from ..storage import _TYPED, UntypedStorage

# A function that rebuilds a value, and its arguments.
Reduced = tuple[Callable[..., Any], tuple[Any, ...]]


def _rebuild_tensor(storage: UntypedStorage, offset: int, size: Sequence[int], stride: Sequence[int]) -> Any:
    return _rebuild_tensor_v2(storage, offset, size, stride, False, None)


def _rebuild_tensor_v2(
    storage: UntypedStorage,
    offset: int,
    size: Sequence[int],
    stride: Sequence[int],
    requires_grad: bool,
    hooks: Any,
    metadata: dict[str, bool] | None = None,
) -> Any:
    return _rebuild_tensor_v3(storage, offset, size, stride, requires_grad, hooks, storage.dtype, metadata)


def _rebuild_tensor_v3(
    storage: UntypedStorage,
    offset: int,
    size: Sequence[int],
    stride: Sequence[int],
    requires_grad: bool,
    hooks: Any,
    dtype: _dtypes.dtype,
    metadata: dict[str, bool] | None = None,
) -> Any:
    if isinstance(dtype, _dtypes.unsupported_dtype):
        raise NotImplementedError(f"cannot load a tensor of {dtype}: Pullback does not support that dtype")
    tensor = _C._over_storage(storage._tensor, dtype, size, stride, offset)
    # PyTorch stores a pending conjugation or negation as a flag.
    flags = metadata or {}
    tensor = tensor.conj() if flags.get("conj") else tensor
    return (-tensor if flags.get("neg") else tensor).requires_grad_(requires_grad)


def _rebuild_meta_tensor_no_storage(
    dtype: _dtypes.dtype, size: Sequence[int], stride: Sequence[int], requires_grad: bool
) -> Any:
    return _C.ops.empty(0, dtype=dtype, device="meta").as_strided(size, stride).detach().requires_grad_(requires_grad)


def _rebuild_sparse_tensor(layout: _dtypes.layout, data: tuple[Any, ...]) -> Any:
    if layout is _dtypes.sparse_csr:
        return _C._sparse.csr_tensor(*data)
    if layout is not _dtypes.sparse_coo:
        raise NotImplementedError(f"cannot load a sparse tensor of the layout {layout}: Pullback has COO and CSR")
    indices, values, size, *coalesced = data
    tensor = _C._sparse.coo_tensor(indices, values, size)
    return tensor.coalesce() if any(coalesced) else tensor


def _rebuild_wrapper(cls: Any, size: Any, stride: Any, offset: int, options: dict[str, Any]) -> Any:
    return cls._make_wrapper_subclass(cls, size, stride, offset, **options)


def _rebuild_from_type_v2(rebuild: Callable[..., Any], cls: type, arguments: tuple[Any, ...], state: Any) -> Any:
    tensor = rebuild(*arguments)
    if type(tensor) is not cls:
        tensor = _C._as_type(cls, tensor, False).requires_grad_(tensor.requires_grad)
    return with_state(tensor, state)


def with_state(tensor: Any, state: Any) -> Any:
    if state is not None and hasattr(tensor, "__setstate__"):
        tensor.__setstate__(state)
        return tensor
    attributes, slots = state if isinstance(state, tuple) else (state, None)
    for name, value in {**(attributes or {}), **(slots or {})}.items():
        setattr(tensor, name, value)
    return tensor


def _reduce_elements(tensor: Any, whole_storage: bool) -> Reduced:
    size, tracked = tuple(tensor.shape), tensor.requires_grad
    if tensor.is_sparse:
        parts = (tensor._indices(), tensor._values(), tensor.shape, tensor.is_coalesced())
        return _rebuild_sparse_tensor, (tensor.layout, parts)
    if tensor.is_sparse_csr:
        parts = (tensor.crow_indices(), tensor.col_indices(), tensor._values(), tensor.shape)
        return _rebuild_sparse_tensor, (tensor.layout, parts)
    if hasattr(tensor, "__torch_dispatch__"):
        options = {"dtype": tensor.dtype, "device": tensor.device, "requires_grad": tracked}
        return _rebuild_wrapper, (type(tensor), size, tensor.stride(), tensor.storage_offset(), options)
    if tensor.is_meta:
        return _rebuild_meta_tensor_no_storage, (tensor.dtype, size, tensor.stride(), tracked)
    if not whole_storage and _C._storage_bytes(tensor) > tensor.nbytes:
        tensor = tensor.detach().clone()
    rest: tuple[Any, ...] = (tensor.storage_offset(), size, tensor.stride(), tracked, collections.OrderedDict())
    if tensor.dtype in _TYPED:
        return _rebuild_tensor_v2, (_TYPED[tensor.dtype]._of(tensor), *rest)
    return _rebuild_tensor_v3, (UntypedStorage._of(tensor), *rest, tensor.dtype)


def reduce_tensor(tensor: Any, whole_storage: bool, is_subclass: bool) -> Reduced:
    """The result of `__reduce__`. Without `whole_storage`, a view takes along only its own elements."""
    state = tensor.__getstate__() if is_subclass or vars(tensor) else None
    with _C.DisableTorchFunctionSubclass():
        rebuild, parts = _reduce_elements(tensor, whole_storage)
    if not is_subclass and not state:
        return rebuild, parts
    return _rebuild_from_type_v2, (rebuild, type(tensor), parts, state)


_pickled_names.publish("pullback._tensor", _rebuild_from_type_v2)
_pickled_names.publish(
    "pullback._utils",
    _rebuild_meta_tensor_no_storage,
    _rebuild_sparse_tensor,
    _rebuild_tensor,
    _rebuild_tensor_v2,
    _rebuild_tensor_v3,
    _rebuild_wrapper,
)
