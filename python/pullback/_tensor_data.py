"""Tensor's conversions: to other dtypes and devices, to Python's values, and to and from sparse form."""

import copy
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from . import _C, _dtypes
from .overrides import _overridable

if TYPE_CHECKING:
    from ._tensor import Tensor


def _cast_to(dtype: _dtypes.dtype) -> Callable[..., "Tensor"]:
    return lambda self, memory_format=None: _C.ops._to(self, dtype, None, memory_format)


class _ArrayOver:
    """Shows NumPy a tensor's memory, and keeps it alive."""

    def __init__(self, tensor: Any) -> None:
        dtype = tensor.dtype
        kind = "b" if dtype is _dtypes.bool else "f" if dtype.is_floating_point else "i" if dtype.is_signed else "u"
        self.tensor = tensor.detach()
        self.__array_interface__ = {
            "version": 3,
            "data": (tensor.data_ptr(), False),
            "typestr": f"={kind}{dtype.itemsize}",
            "shape": tuple(tensor.shape),
            "strides": tuple(stride * dtype.itemsize for stride in tensor.stride()),
        }
        self.exposure = _C._Exposure(tensor)


def _rebuild(cls: Any, data: Any, dtype: _dtypes.dtype, requires_grad: bool) -> Any:
    return _C._as_type(cls, _C._from_data(data, dtype), False).requires_grad_(requires_grad)


class Conversions(_C.TensorBase):
    __slots__ = ()
    __array_priority__ = 1000

    @_overridable
    def to(
        self,
        *args: Any,
        dtype: _dtypes.dtype | None = None,
        device: Any = None,
        non_blocking: bool = False,
        copy: bool = False,
        memory_format: _dtypes.memory_format | None = None,
    ) -> "Tensor":
        """Converts to a dtype, a device, both, or those of another tensor. Returns the tensor itself if it fits."""
        flags = [arg for arg in args if arg is True or arg is False]
        for arg in args[: len(args) - len(flags)]:
            if isinstance(arg, _C.TensorBase):
                dtype, device = arg.dtype, arg.device
            elif isinstance(arg, _dtypes.dtype):
                dtype = arg
            elif arg is not None:
                device = arg
        converted: Tensor = _C.ops._to(self, dtype, device, memory_format, flags[1] if len(flags) > 1 else copy)
        return converted

    def cpu(self) -> "Tensor":
        return self.to("cpu")

    def tolist(self) -> Any:
        return _C._to_list(self)

    def numpy(self, *, force: bool = False) -> Any:
        """An array over the tensor's own memory."""
        import numpy  # noqa: PLC0415 - it would double the time that importing the package takes

        if self.requires_grad and _C.is_grad_enabled() and not force:
            raise RuntimeError("Can't call numpy() on Tensor that requires grad. Use tensor.detach().numpy() instead.")
        if self.dtype is _dtypes.bfloat16 or self.device.type != "cpu" or self.is_sparse:
            raise TypeError(
                f"NumPy cannot hold a {self.layout} tensor of {self.dtype} on {self.device}; convert it first"
            )
        return numpy.asarray(_ArrayOver(self))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        array = self.numpy()
        return array.astype(dtype or array.dtype, copy=copy is True)

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __index__(self) -> int:
        if self.is_floating_point() or self.numel() != 1:
            raise TypeError("only integer tensors of a single element can be converted to an index")
        return int(self.item())

    def __format__(self, spec: str) -> str:
        return (
            format(self.item(), spec)
            if self.dim() == 0 and self.device.type == "cpu"
            else object.__format__(self, spec)
        )

    def __iter__(self) -> Iterator["Tensor"]:
        if self.dim() == 0:
            raise TypeError("iteration over a 0-d tensor")
        return iter(self.unbind(0))

    def __contains__(self, element: Any) -> bool:
        return bool(self.eq(element).any())

    def __deepcopy__(self, memo: dict[Any, Any]) -> Any:
        if not self.is_leaf:
            raise RuntimeError("Only Tensors created explicitly by the user (graph leaves) support deepcopy")
        made = memo[id(self)] = _C._as_type(type(self), self.detach().clone(), False).requires_grad_(self.requires_grad)
        made.grad = copy.deepcopy(self.grad, memo)
        vars(made).update(copy.deepcopy(vars(self), memo))
        return made

    def __reduce_ex__(self, protocol: Any) -> Any:
        exact = self.detach().to(_dtypes.float32 if self.dtype is _dtypes.bfloat16 else self.dtype)
        return _rebuild, (type(self), exact.numpy(), self.dtype, self.requires_grad), vars(self) or None

    @property
    def is_sparse(self) -> bool:
        return self.layout is _dtypes.sparse_coo

    def to_sparse(self, sparse_dim: int | None = None) -> "Tensor":
        return _C._sparse.to_sparse(self, sparse_dim)

    def to_dense(self) -> "Tensor":
        return _C._sparse.to_dense(self)

    def coalesce(self) -> "Tensor":
        return _C._sparse.coalesce(self)

    def sparse_mask(self, mask: "Tensor") -> "Tensor":
        return _C._sparse.sparse_mask(self, mask)

    def is_coalesced(self) -> bool:
        return _C._sparse.entries(self)[2]

    def indices(self) -> "Tensor":
        if not self.is_coalesced():
            raise RuntimeError("Cannot get indices on an uncoalesced tensor, please call .coalesce() first")
        return self._indices()

    def values(self) -> "Tensor":
        return _C._sparse.values(self)

    def _indices(self) -> "Tensor":
        return _C._sparse.entries(self)[0].detach()

    def _values(self) -> "Tensor":
        return _C._sparse.entries(self)[1].detach()

    def _nnz(self) -> int:
        return len(self._values())

    def sparse_dim(self) -> int:
        return len(self._indices()) if self.is_sparse else 0

    def dense_dim(self) -> int:
        return self.dim() - self.sparse_dim()

    bool = _cast_to(_dtypes.bool)
    byte = _cast_to(_dtypes.uint8)
    char = _cast_to(_dtypes.int8)
    short = _cast_to(_dtypes.int16)
    int = _cast_to(_dtypes.int32)
    long = _cast_to(_dtypes.int64)
    half = _cast_to(_dtypes.float16)
    bfloat16 = _cast_to(_dtypes.bfloat16)
    float = _cast_to(_dtypes.float32)
    double = _cast_to(_dtypes.float64)
