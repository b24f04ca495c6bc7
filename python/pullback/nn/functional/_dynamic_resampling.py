"""`interpolate` for sizes that are dynamic, as they are during export.

The op works out its sources and weights from plain numbers. These functions compute them with ops instead, so that a
program does so for the sizes of each call.
"""

from collections.abc import Sequence
from typing import Any

from ..._C import SymInt
from ..._C import ops as _ops
from ..._dtypes import float32, float64, int64
from ..._tensor import Tensor

_LINEAR_MODES = {3: "linear", 4: "bilinear", 5: "trilinear"}


def has_dynamic_sizes(input: Tensor, size: Sequence[Any], mode: str) -> bool:
    """False also for what `interpolate_by_ops` does not cover."""
    if not any(isinstance(each, SymInt) for each in (*input.shape[2:], *size)):
        return False
    fits = input.is_floating_point() and input.dim() in _LINEAR_MODES and len(size) == input.dim() - 2
    return fits and mode in ("nearest", "nearest-exact", _LINEAR_MODES[input.dim()])


def interpolate_by_ops(
    input: Tensor, size: Sequence[Any], mode: str, align_corners: bool, scales: Sequence[float]
) -> Tensor:
    is_nearest = mode.startswith("nearest")
    real = float64 if input.dtype == float64 and not is_nearest else float32
    x, zero = input, _ops.zeros((), dtype=real)
    for axis, outputs in enumerate(size, 2):
        inputs = x.shape[axis]
        if align_corners:
            step = (zero + (inputs - 1)) / (zero + (outputs - 1)).clamp_min(1)
        else:
            step = zero + 1 / scales[axis - 2] if scales else (zero + inputs) / (zero + outputs)
        places = _ops.arange(outputs, dtype=real)
        if is_nearest:
            x = _read(x, axis, (places + 0.5 if mode == "nearest-exact" else places) * step)
            continue
        centres = places * step if align_corners else ((places + 0.5) * step - 0.5).clamp_min(0)
        shares = (centres - centres.floor()).view(-1, *[1] * (x.dim() - 1 - axis))
        x = _ops.lerp(_read(x, axis, centres).to(real), _read(x, axis, centres + 1).to(real), shares)
    return x.to(input.dtype)


def _read(x: Tensor, axis: int, places: Tensor) -> Tensor:
    """Rounds the places down. Those beyond the end read the last element."""
    return x.index_select(axis, places.clamp_max(x.shape[axis] - 1).to(int64))
