"""PyTorch's older tensor types, such as `FloatTensor`. Each stands for the dense CPU tensors of one dtype."""

from typing import Any

from .. import _C, _dtypes
from ..storage import UntypedStorage


def construct(dtype: _dtypes.dtype, args: tuple[Any, ...], device: Any) -> Any:
    """What `Tensor(*args)` and `FloatTensor(*args)` make: an uninitialised tensor from sizes, or else a tensor of the
    data.
    """
    if len(args) != 1 or isinstance(args[0], _dtypes.Size) or _is_size(args[0]):
        return _C.ops.empty(*(args or (0,)), dtype=dtype, device=device)
    (data,) = args
    if isinstance(data, UntypedStorage):
        return data._elements(dtype)
    if not isinstance(data, _C.TensorBase):
        return _C._from_data(data, dtype).to(device)
    if data.dtype is not dtype:
        raise TypeError(f"expected a tensor of {dtype}, got one of {data.dtype}; convert it with to()")
    return _C.ops.view_as(data, data)


def _is_size(value: Any) -> bool:
    return hasattr(value, "__index__") and not hasattr(value, "__len__")


class tensortype(type):
    dtype: _dtypes.dtype
    is_cuda = is_sparse = False
    layout = _dtypes.strided

    def __call__(cls, *args: Any, device: Any = None) -> Any:
        return construct(cls.dtype, args, device)

    def __instancecheck__(cls, value: object) -> bool:
        return isinstance(value, _C.TensorBase) and value.dtype is cls.dtype and value.is_cpu and not value.is_sparse


TYPES = {
    dtype: tensortype(
        f"{name}Tensor", (), {"dtype": dtype, "__module__": "pullback", "__doc__": f"Tensors of {dtype}."}
    )
    for dtype, name in _dtypes.TYPE_NAMES.items()
    if not dtype.is_complex
}


def dtype_of(kind: Any) -> _dtypes.dtype:
    """The dtype that `kind` stands for. It may be a dtype, a type such as `FloatTensor`, or the name of such a type."""
    if isinstance(kind, _dtypes.dtype):
        return kind
    for dtype, known in TYPES.items():
        if kind is known or kind == f"torch.{known.__name__}":
            return dtype
    if isinstance(kind, type) and issubclass(kind, _C.TensorBase):
        return _C.get_default_dtype()
    raise (ValueError if isinstance(kind, str) else TypeError)(f"invalid type: {kind!r}")


def set_default_tensor_type(t: Any, /) -> None:
    """`set_default_dtype`, for a type such as `FloatTensor`."""
    _C.set_default_dtype(dtype_of(t))


def typename(value: Any, /) -> str:
    """The legacy type of a tensor, or the qualified name of any other value's class."""
    if isinstance(value, _C.TensorBase):
        return value.type()
    kind = value if hasattr(value, "__qualname__") else type(value)
    return f"{kind.__module__}.{kind.__qualname__}".removeprefix("builtins.")
