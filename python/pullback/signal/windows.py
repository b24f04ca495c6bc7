"""Windows of `M` points: symmetric ones for the design of filters, or with `sym=False`, periodic ones for spectra.

Each also takes `dtype`, `layout`, `device` and `requires_grad`.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any

from .. import _C, _dtypes
from .._tensor import Tensor

__all__ = [
    "bartlett",
    "blackman",
    "cosine",
    "exponential",
    "gaussian",
    "general_cosine",
    "general_hamming",
    "hamming",
    "hann",
    "kaiser",
    "nuttall",
]


def _check(name: str, length: int, options: dict[str, Any]) -> None:
    if length < 0:
        raise ValueError(f"{name} requires a non-negative window length, got M={length}")
    if (dtype := options.get("dtype") or _C.get_default_dtype()) not in (_dtypes.float32, _dtypes.float64):
        raise ValueError(f"{name} expects float32 or float64, got {dtype}")
    if (layout := options.get("layout", _dtypes.strided)) is not _dtypes.strided:
        raise ValueError(f"{name} is implemented for strided tensors only, got {layout}")


def _sampled(
    name: str,
    shape: Callable[[Tensor], Tensor],
    length: int,
    periodic: bool,
    *,
    dtype: _dtypes.dtype | None = None,
    layout: _dtypes.layout = _dtypes.strided,
    device: Any = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """`shape` gives the window's height at positions that run from -1 to 1. A single point lies at 0."""
    dtype = dtype or _C.get_default_dtype()
    if length < 0 or not dtype.is_floating_point or layout is not _dtypes.strided:
        raise RuntimeError(
            f"{name}: expected a length of at least 0 and dense floats, got {length}, {layout} and {dtype}"
        )
    points = _C.ops.arange(length, dtype=_dtypes.float64, device=device, pin_memory=pin_memory)
    heights = shape(points * 2 / (length if periodic else length - 1) - 1 if length > 1 else points)
    return heights.to(dtype).requires_grad_(requires_grad)


def _cosine_sum(*weights: float) -> Callable[[Tensor], Any]:
    """The shape whose term k is a cosine of k periods, which peaks in the middle."""

    def shape(x: Tensor) -> Any:
        if len(x) == 1:
            return x + 1  # A single point has the height 1, whatever the weights.
        return sum(weight * (k * math.pi * x).cos() for k, weight in enumerate(weights))

    return shape


def _window(name: str, shape: Callable[[Tensor], Tensor], length: int, sym: bool, options: dict[str, Any]) -> Tensor:
    _check(name, length, options)
    return _sampled(name, shape, length, not sym, **options)


def _reach(length: int, sym: bool) -> float:
    """The number of samples from the middle of a window to its first point."""
    return max(length - 1 if sym or length == 1 else length, 0) / 2


def bartlett(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """A triangle that rises from 0 to 1 and falls back."""
    _check("bartlett", M, options)
    return _C.ops.bartlett_window(M, not sym, **options)


def blackman(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """A taper of three cosine terms, weighted 0.42, 0.5 and 0.08."""
    _check("blackman", M, options)
    return _C.ops.blackman_window(M, not sym, **options)


def cosine(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """Half a period of a cosine, whose zeros lie half a sample beyond the ends."""
    reach = _reach(M, sym)
    return _window("cosine", lambda x: (x * (math.pi * reach / (2 * reach + 1))).cos(), M, sym, options)


def exponential(M: int, *, center: float | None = None, tau: float = 1.0, sym: bool = True, **options: Any) -> Tensor:
    """Falls by a factor of e for each `tau` samples from `center`, which by default is the middle."""
    if tau <= 0:
        raise ValueError(f"exponential requires a positive tau, got {tau}")
    if sym and center is not None:
        raise ValueError(f"a symmetric exponential window has no center to choose, got {center}; pass sym=False")
    reach = _reach(M, sym)
    shift = 0 if center is None else reach - center
    return _window("exponential", lambda x: ((x * reach + shift).abs() / -tau).exp(), M, sym, options)


def gaussian(M: int, *, std: float = 1.0, sym: bool = True, **options: Any) -> Tensor:
    """A bell whose standard deviation is `std` samples."""
    if std <= 0:
        raise ValueError(f"gaussian requires a positive std, got {std}")
    return _window("gaussian", lambda x: ((x * (_reach(M, sym) / std)).square() / -2).exp(), M, sym, options)


def general_cosine(M: int, *, a: Iterable[float], sym: bool = True, **options: Any) -> Tensor:
    """A sum of cosines that peak in the middle. Term k has k periods and the weight `a[k]`."""
    if not isinstance(a, Iterable):
        raise TypeError(f"general_cosine expects a list or tuple of coefficients, got {type(a).__name__}")
    if not (weights := list(a)):
        raise ValueError("general_cosine requires at least one coefficient")
    return _window("general_cosine", _cosine_sum(*weights), M, sym, options)


def general_hamming(M: int, *, alpha: float = 0.54, sym: bool = True, **options: Any) -> Tensor:
    """A raised cosine that swings around `alpha` and peaks at 1."""
    return _window("general_hamming", _cosine_sum(alpha, 1 - alpha), M, sym, options)


def hamming(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """A raised cosine that starts at 0.08."""
    _check("hamming", M, options)
    return _C.ops.hamming_window(M, not sym, **options)


def hann(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """A raised cosine that starts at 0."""
    _check("hann", M, options)
    return _C.ops.hann_window(M, not sym, **options)


def kaiser(M: int, *, beta: float = 12.0, sym: bool = True, **options: Any) -> Tensor:
    """A taper made of the Bessel function I0, which narrows as `beta` grows."""
    _check("kaiser", M, options)
    if beta < 0:
        raise ValueError(f"kaiser requires a non-negative beta, got {beta}")
    return _C.ops.kaiser_window(M, not sym, beta, **options)


def nuttall(M: int, *, sym: bool = True, **options: Any) -> Tensor:
    """Nuttall's four cosine terms, which give the lowest side lobes."""
    return _window("nuttall", _cosine_sum(0.3635819, 0.4891775, 0.1365995, 0.0106411), M, sym, options)
