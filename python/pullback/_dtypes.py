"""Dtypes, devices, layouts, memory formats and sizes: the constants that describe a tensor."""

import builtins
import math
import threading
from collections.abc import Iterable
from typing import Any, SupportsIndex, overload

from . import _C
from ._compat import unsupported


class _Constant:
    """One of a fixed set of values, which prints and pickles as its name."""

    __module__ = "pullback"

    def __init__(self, name: str) -> None:
        self._name = name

    def __repr__(self) -> str:
        return f"torch.{self._name}"

    def __reduce__(self) -> str:
        return self._name


class dtype(_Constant):
    """The type of a tensor's elements."""

    __module__ = "pullback"

    def __init__(self, name: str, itemsize: int) -> None:
        super().__init__(name)
        self.itemsize = itemsize
        self.is_floating_point = "float" in name
        self.is_signed = name != "bool" and "uint" not in name
        self.is_complex = name.startswith("complex")

    def to_real(self) -> "dtype":
        """The dtype of a complex dtype's parts. Any other dtype stays as it is."""
        return {"complex32": float16, "complex64": float32, "complex128": float64}.get(self._name, self)

    def to_complex(self) -> "dtype":
        """The complex dtype whose parts have this dtype."""
        if not (self.is_floating_point or self.is_complex):
            raise RuntimeError(f"{self} has no complex counterpart")
        if self.to_real() is float16:
            return UNSUPPORTED["complex32"]
        return complex128 if self.to_real() is float64 else complex64


class unsupported_dtype(dtype):
    """A dtype that libraries name in their tables, and that no tensor can have."""

    __module__ = "pullback"


class layout(_Constant):
    """Whether a tensor is dense or sparse."""

    __module__ = "pullback"


class memory_format(_Constant):
    """An order of a tensor's axes in memory."""

    __module__ = "pullback"


class device:
    """Where a tensor lives. Any device can be named, but only `cpu` and `meta` can hold tensors."""

    __module__ = "pullback"
    _KNOWN = ("cpu", "meta", "cuda", "mps", "xpu", "xla", "hpu", "mtia")

    def __init__(self, type: "str | int | device", index: int | None = None) -> None:
        name, colon, number = (f"cuda:{type}" if isinstance(type, int) else str(type)).partition(":")
        if name not in self._KNOWN or (colon and not number.isdecimal()):
            raise RuntimeError(f"invalid device string {str(type)!r}: expected one of {', '.join(self._KNOWN)}")
        if index is not None and (colon or index < 0):
            raise RuntimeError(f"invalid device index {index} for {str(type)!r}: give one, which is not negative")
        self.type = name
        self.index = int(number) if colon else index

    def _available(self) -> "device":
        if self.type not in _DEVICES:
            raise RuntimeError(f"Pullback runs on the CPU: the device {self} is not available")
        return _DEVICES[self.type]

    def __enter__(self) -> "device":
        """Within the block, factories make their tensors here unless they are told otherwise."""
        _outer_devices.stack.append(_C._exchange_default_device(self._available()))
        return self

    def __exit__(self, *error: object) -> None:
        _C._exchange_default_device(_outer_devices.stack.pop())

    def __str__(self) -> str:
        return self.type if self.index is None else f"{self.type}:{self.index}"

    def __repr__(self) -> str:
        return f"device(type={self.type!r}{'' if self.index is None else f', index={self.index}'})"

    def __eq__(self, other: object) -> builtins.bool:
        return isinstance(other, device) and (self.type, self.index) == (other.type, other.index)

    def __hash__(self) -> int:
        return hash((self.type, self.index))

    def __reduce__(self) -> tuple[Any, ...]:
        return device, (self.type,) if self.index is None else (self.type, self.index)


_Device = device  # For where a parameter has the same name.


class _OuterDevices(threading.local):
    def __init__(self) -> None:
        self.stack: list[device] = []


_outer_devices = _OuterDevices()


def set_default_device(device: str | _Device | None) -> None:
    """Chooses where this thread's factories make their tensors unless they are told otherwise."""
    _C._exchange_default_device(_Device(device or "cpu")._available())


_C._get_default_device = lambda: "cpu"  # That of the default tensor type, which `set_default_device` leaves alone.


class Size(tuple[int, ...]):
    """The sizes of a tensor's axes."""

    __module__ = "pullback"
    __slots__ = ()

    def __new__(cls, sizes: Iterable[Any] = (), /) -> "Size":
        """A tensor among the sizes is read as an integer."""
        return tuple.__new__(cls, [each.__index__() if isinstance(each, _C.TensorBase) else each for each in sizes])

    def numel(self) -> int:
        return math.prod(self)

    @overload
    def __getitem__(self, key: SupportsIndex) -> int: ...
    @overload
    def __getitem__(self, key: slice) -> "Size": ...
    def __getitem__(self, key: SupportsIndex | slice) -> "int | Size":
        item = tuple.__getitem__(self, key)
        return tuple.__new__(Size, item) if isinstance(item, tuple) else item

    def __add__(self, other: Any) -> "Size":
        return Size(tuple.__add__(self, other))

    def __radd__(self, other: Any) -> "Size":
        return Size((*other, *self)) if isinstance(other, tuple) else NotImplemented

    def __mul__(self, count: SupportsIndex) -> "Size":
        return Size(tuple.__mul__(self, count))

    __rmul__ = __mul__

    def __reduce__(self) -> tuple[Any, ...]:
        return Size, (tuple(self),)

    def __repr__(self) -> str:
        return f"torch.Size({list(self)})"


bool = dtype("bool", 1)
uint8: dtype = dtype("uint8", 1)
uint16 = dtype("uint16", 2)
uint32 = dtype("uint32", 4)
uint64 = dtype("uint64", 8)
int8 = dtype("int8", 1)
int16 = dtype("int16", 2)
int32 = dtype("int32", 4)
int64 = dtype("int64", 8)
float16 = dtype("float16", 2)
bfloat16 = dtype("bfloat16", 2)
float32 = dtype("float32", 4)
float64 = dtype("float64", 8)
complex64 = dtype("complex64", 8)
complex128 = dtype("complex128", 16)

# The word for each dtype in class names such as `FloatTensor` and `FloatStorage`. Newer dtypes have no such classes.
TYPE_NAMES: dict[dtype, str] = {
    bool: "Bool",
    uint8: "Byte",
    int8: "Char",
    int16: "Short",
    int32: "Int",
    int64: "Long",
    float16: "Half",
    bfloat16: "BFloat16",
    float32: "Float",
    float64: "Double",
    complex64: "ComplexFloat",
    complex128: "ComplexDouble",
}

UNSUPPORTED = {name: unsupported_dtype(name, size) for name, size in unsupported.DTYPES.items()}

strided = layout("strided")
sparse_coo = layout("sparse_coo")
sparse_csr = layout("sparse_csr")
# No tensor has these. Libraries compare a tensor's layout with them.
sparse_csc, sparse_bsr, sparse_bsc = (layout(f"sparse_{kind}") for kind in ("csc", "bsr", "bsc"))
jagged = layout("jagged")

preserve_format = memory_format("preserve_format")
contiguous_format = memory_format("contiguous_format")
channels_last = memory_format("channels_last")
channels_last_3d = memory_format("channels_last_3d")

_DEVICES = {name: device(name) for name in ("cpu", "meta")}

# Each tuple is in the order of the matching C++ enum.
_C._register_constants(
    Size,
    (
        *(bool, uint8, int8, int16, int32, int64, float16, bfloat16, float32, float64),
        *(uint16, uint32, uint64, complex64, complex128),
    ),
    tuple(_DEVICES.values()),
    (strided, sparse_coo, sparse_csr),
    (preserve_format, contiguous_format, channels_last, channels_last_3d),
)


def _dtype_of(kind: Any) -> dtype:
    """Python's number types stand for the widest dtypes."""
    return {builtins.bool: bool, int: int64, float: float64, complex: complex128}.get(kind, kind)


class _Limits:
    dtype: str

    def __eq__(self, other: object) -> builtins.bool:
        return isinstance(other, _Limits) and self.dtype == other.dtype

    def __hash__(self) -> int:
        return hash(self.dtype)


class finfo(_Limits):
    """The limits of a floating-point dtype."""

    def __init__(self, type: dtype | builtins.type[float] | None = None) -> None:
        kind = _dtype_of(type or _C.get_default_dtype()).to_real()
        if not kind.is_floating_point:
            raise TypeError(f"finfo requires a floating point dtype, got {kind}; use iinfo")
        fractions = {"float8_e5m2": 2, "float8_e4m3fn": 3, "float16": 10, "bfloat16": 7, "float32": 23, "float64": 52}
        if (fraction := fractions.get(kind._name)) is None:
            raise NotImplementedError(f"finfo: Pullback does not support {kind}")
        self.dtype = kind._name
        self.bits = 8 * kind.itemsize
        top = 2 ** (self.bits - fraction - 2) - 1
        self.eps = 2.0**-fraction
        # A "fn" type has no infinity: its highest exponent holds numbers too, and one NaN.
        self.max = (2 - 2 * self.eps) * 2.0 ** (top + 1) if self.dtype.endswith("fn") else (2 - self.eps) * 2.0**top
        self.min = -self.max
        self.tiny = self.smallest_normal = 2.0 ** (1 - top)
        self.resolution = 10.0 ** -int(fraction * math.log10(2))

    def __repr__(self) -> str:
        names = ("resolution", "min", "max", "eps", "smallest_normal", "tiny")
        return f"finfo({', '.join(f'{name}={getattr(self, name):g}' for name in names)}, dtype={self.dtype})"


class iinfo(_Limits):
    """The limits of an integer dtype."""

    def __init__(self, type: dtype | builtins.type[int]) -> None:
        kind = _dtype_of(type)
        if kind.is_floating_point or kind.is_complex or kind is bool:
            raise TypeError(f"iinfo requires an integer dtype, got {kind}")
        self.dtype = kind._name
        self.bits = 8 * kind.itemsize
        self.min = -(2 ** (self.bits - 1)) if kind.is_signed else 0
        self.max = self.min + 2**self.bits - 1

    def __repr__(self) -> str:
        return f"iinfo(min={self.min}, max={self.max}, dtype={self.dtype})"
