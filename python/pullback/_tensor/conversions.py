"""Tensor's conversions: to other dtypes and devices, to Python's values, and to and from sparse form."""

from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from .. import _C, _dtypes
from .._compat import legacy_types
from ..overrides import _overridable
from .memory import Memory

if TYPE_CHECKING:
    from .tensor import Tensor


def _cast_to(dtype: _dtypes.dtype) -> Callable[..., "Tensor"]:
    return lambda self, memory_format=None: _C.ops._to(self, dtype, None, memory_format)


def _parse_to(*args: Any, **kwargs: Any) -> tuple[Any, Any, bool, Any]:
    """The device, dtype, `non_blocking` and memory format that the arguments of `to` name."""
    found = dict(kwargs)
    for arg in args:
        if isinstance(arg, _C.TensorBase):
            found.update(device=arg.device, dtype=arg.dtype)
        elif isinstance(arg, bool):
            found["non_blocking"] = arg
        else:
            found["dtype" if isinstance(arg, _dtypes.dtype) else "device"] = arg
    device = None if found.get("device") is None else _dtypes.device(found["device"])
    return device, found.get("dtype"), found.get("non_blocking", False), found.get("memory_format")


_C._nn = SimpleNamespace(_parse_to=_parse_to)  # Where subclasses that override `to` look for it.


class Conversions(Memory):
    __slots__ = ()
    is_xpu = is_mps = is_xla = is_quantized = is_nested = is_mkldnn = False

    @_overridable
    def to(
        self,
        *args: Any,
        dtype: Any = None,
        device: Any = None,
        non_blocking: bool = False,
        copy: bool = False,
        memory_format: _dtypes.memory_format | None = None,
    ) -> "Tensor":
        """Converts to a dtype, a device, both, or those of another tensor. Returns `self` if nothing has to change."""
        flags = [arg for arg in args if arg is True or arg is False]
        for arg in args[: len(args) - len(flags)]:
            if isinstance(arg, _dtypes.dtype | type):
                repeated, dtype = dtype is not None, arg
            elif isinstance(arg, _C.TensorBase):
                repeated, dtype, device = dtype is not None or device is not None, arg.dtype, arg.device
            elif arg is not None:
                repeated, device = device is not None, arg
            else:
                continue
            if repeated:
                raise TypeError("to() takes one device and one dtype, or a tensor that gives both")
        converted: Tensor = _C.ops._to(self, dtype, device, memory_format, flags[1] if len(flags) > 1 else copy)
        return converted

    def cpu(self, memory_format: _dtypes.memory_format | None = None) -> "Tensor":
        return self.to("cpu", memory_format=memory_format)

    def cuda(self, *args: Any, **kwargs: Any) -> "Tensor":
        return self.to("cuda")

    def get_device(self) -> int:
        return -1

    def type(
        self, dtype: Any = None, non_blocking: bool = False, *, memory_format: _dtypes.memory_format | None = None
    ) -> Any:
        """Converts to a dtype or a type such as `FloatTensor`. Without one, gives the name of the tensor's type."""
        if dtype is not None:
            return self.to(legacy_types.dtype_of(dtype), memory_format=memory_format)
        place = "sparse." if self.is_sparse else "meta." if self.is_meta else ""
        name = _dtypes.TYPE_NAMES.get(self.dtype) or self.dtype._name.replace("uint", "UInt")
        return f"torch.{place}{name}Tensor"

    def new(self, *args: Any, device: Any = None) -> "Tensor":
        """A tensor of this dtype, from data or from sizes."""
        return legacy_types.construct(self.dtype, args, device or self.device)

    def tolist(self) -> Any:
        return _C._to_list(self)

    def apply_(self, function: Callable[[Any], Any]) -> Any:
        """Replaces each element by what a Python function makes of it."""
        if self.requires_grad:
            raise RuntimeError("apply_: the tensor requires grad; call detach() first")
        return self.copy_(_C._from_data([function(x) for x in self.flatten().tolist()], self.dtype).view(self.shape))

    def __float__(self) -> float:
        return float(self._real_item())

    def __complex__(self) -> complex:
        return complex(self.item())

    def __int__(self) -> int:
        return int(self._real_item())

    def _real_item(self) -> Any:
        number = self.item()
        if not isinstance(number, complex):
            return number
        if number.imag != 0:
            raise RuntimeError(f"value {number} cannot be converted to a real type without overflow")
        return number.real

    def __index__(self) -> int:
        if self.is_floating_point() or self.is_complex() or self.numel() != 1:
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

    @property
    def is_sparse(self) -> bool:
        return self.layout is _dtypes.sparse_coo

    @property
    def is_sparse_csr(self) -> bool:
        return self.layout is _dtypes.sparse_csr

    def to_sparse(self, sparse_dim: int | None = None, *, layout: _dtypes.layout | None = None) -> "Tensor":
        if layout is _dtypes.sparse_csr:
            return self.to_sparse_csr()
        if layout not in (None, _dtypes.sparse_coo):
            raise NotImplementedError(f"to_sparse: the layout {layout} is not supported; use sparse_coo or sparse_csr")
        return _C._sparse.to_sparse(self, sparse_dim)

    def to_sparse_coo(self) -> "Tensor":
        return self.to_sparse()

    def to_sparse_csr(self, dense_dim: int | None = None) -> "Tensor":
        if dense_dim:
            raise NotImplementedError("to_sparse_csr: batch and dense dimensions are not supported")
        return _C._sparse.to_csr(self)

    def crow_indices(self) -> "Tensor":
        """A copy of where each row of a CSR matrix starts, and where the last one ends."""
        return _C._sparse.row_starts(self)

    def col_indices(self) -> "Tensor":
        """A copy of the column of each entry of a CSR matrix."""
        return _C._sparse.columns(self)

    def to_dense(self) -> "Tensor":
        return _C._sparse.to_dense(self)

    def dequantize(self) -> "Tensor":
        """The tensor in float32, as no tensor is quantised."""
        return self.to(_dtypes.float32)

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
        return self.detach().values() if self.is_sparse_csr else _C._sparse.entries(self)[1].detach()

    def _nnz(self) -> int:
        return len(self._values())

    def sparse_dim(self) -> int:
        return len(self._indices()) if self.is_sparse else 2 if self.is_sparse_csr else 0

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
    cfloat = _cast_to(_dtypes.complex64)
    cdouble = _cast_to(_dtypes.complex128)
