"""Resizing images, and sampling them at given points."""

import math
from collections.abc import Sequence

from ..._C import SymInt
from ..._C import ops as _ops
from ..._tensor import Tensor
from ...overrides import _overridable
from ._dynamic_resampling import has_dynamic_sizes, interpolate_by_ops

__all__ = ["affine_grid", "grid_sample", "interpolate", "upsample", "upsample_bilinear", "upsample_nearest"]

_Size = int | Sequence[int] | None
_Scale = float | Sequence[float] | None


@_overridable
def _scaled(length: int, scale: float) -> int:
    """A dynamic size stays so if it is multiplied by a whole number, or halved any number of times."""
    if scale.is_integer():
        return length * int(scale)
    return length // int(1 / scale) if math.frexp(scale)[0] == 0.5 else math.floor(int(length) * scale)


def interpolate(
    input: Tensor,
    size: _Size = None,
    scale_factor: _Scale = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resizes all axes but the first two, to `size` or by `scale_factor`."""
    axes = input.dim() - 2
    if align_corners is not None and mode in ("nearest", "nearest-exact", "area"):
        raise ValueError(f"interpolate: align_corners does not apply to mode {mode!r}")
    scales: Sequence[float] = ()
    if scale_factor is not None and size is None:
        scales = scale_factor if isinstance(scale_factor, Sequence) else [scale_factor] * axes
        if len(scales) != axes:
            raise ValueError(
                f"interpolate: shape {list(input.shape)} has {axes} spatial axes, but scale_factor is {scales}"
            )
        size = [_scaled(length, float(scale)) for length, scale in zip(input.shape[2:], scales, strict=True)]
    elif size is None or scale_factor is not None or recompute_scale_factor:
        raise ValueError("interpolate: give either size, or scale_factor and perhaps recompute_scale_factor")
    size = list(size) if isinstance(size, Sequence) else [size] * axes
    # The op takes a scale for each of up to three axes, and without them uses the ratios of the sizes.
    exact_scales = () if recompute_scale_factor else scales[:3]
    if has_dynamic_sizes(input, size, mode) and not antialias:
        return interpolate_by_ops(input, size, mode, bool(align_corners), exact_scales)
    size = [int(each) if isinstance(each, SymInt) else each for each in size]
    return _ops.interpolate(input, size, mode, bool(align_corners), antialias, *exact_scales)


def upsample(
    input: Tensor,
    size: _Size = None,
    scale_factor: _Scale = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
) -> Tensor:
    """The older name of `interpolate`."""
    return interpolate(input, size, scale_factor, mode, align_corners)


def upsample_nearest(input: Tensor, size: _Size = None, scale_factor: _Scale = None) -> Tensor:
    """`interpolate` in nearest mode."""
    return interpolate(input, size, scale_factor)


def upsample_bilinear(input: Tensor, size: _Size = None, scale_factor: _Scale = None) -> Tensor:
    """`interpolate` in bilinear mode, with aligned corners."""
    return interpolate(input, size, scale_factor, "bilinear", True)


@_overridable
def grid_sample(
    input: Tensor, grid: Tensor, mode: str = "bilinear", padding_mode: str = "zeros", align_corners: bool | None = None
) -> Tensor:
    """Interpolates `input` at the coordinates in `grid`, which span it from -1 to 1."""
    return _ops.grid_sample(input, grid, mode, padding_mode, bool(align_corners))


@_overridable
def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    """The coordinates for `grid_sample` that the affine maps `theta` give to an output of `size`."""
    return _ops.affine_grid(theta, size, bool(align_corners))
