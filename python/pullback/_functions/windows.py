"""Window functions. A periodic window of n points is the symmetric window of n + 1 points without its last one."""

import math
from collections.abc import Callable
from typing import Any

from .. import _C, _dtypes
from .._tensor import Tensor


def sampled_window(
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


def cosine_sum(*weights: float) -> Callable[[Tensor], Any]:
    """The shape whose term k is a cosine of k periods, which peaks in the middle."""

    def shape(x: Tensor) -> Any:
        if len(x) == 1:
            return x + 1  # A single point has the height 1, whatever the weights.
        return sum(weight * (k * math.pi * x).cos() for k, weight in enumerate(weights))

    return shape


def hann_window(window_length: int, periodic: bool = True, **options: Any) -> Tensor:
    """A raised cosine that starts at 0."""
    return sampled_window("hann_window", cosine_sum(0.5, 0.5), window_length, periodic, **options)


def hamming_window(
    window_length: int, periodic: bool = True, alpha: float = 0.54, beta: float = 0.46, **options: Any
) -> Tensor:
    """A raised cosine, which swings by `beta` around `alpha`."""
    return sampled_window("hamming_window", cosine_sum(alpha, beta), window_length, periodic, **options)


def blackman_window(window_length: int, periodic: bool = True, **options: Any) -> Tensor:
    """A taper of three cosine terms, weighted 0.42, 0.5 and 0.08."""
    return sampled_window("blackman_window", cosine_sum(0.42, 0.5, 0.08), window_length, periodic, **options)


def bartlett_window(window_length: int, periodic: bool = True, **options: Any) -> Tensor:
    """A triangle that rises from 0 to 1 and falls back."""
    return sampled_window("bartlett_window", lambda x: 1 - x.abs(), window_length, periodic, **options)


def kaiser_window(window_length: int, periodic: bool = True, beta: float = 12.0, **options: Any) -> Tensor:
    """A taper made of the Bessel function I0, which narrows as `beta` grows."""

    def shape(x: Tensor) -> Tensor:
        return (beta * (1 - x.square()).sqrt()).i0() / x.new_tensor(beta).i0()

    return sampled_window("kaiser_window", shape, window_length, periodic, **options)
