"""First values for weights. Each function fills its tensor in place, unseen by autograd, and returns it.

Xavier's and Kaiming's formulas are those of C++'s `nn::init`. The draws are made here, as calls of `uniform_` and
`normal_`, so that a subclass or a mode that overrides those still sees them.
"""

import math
import sys

from .._C import _init
from .._C import ops as _ops
from .._dtypes import bool as boolean
from .._dtypes import float64
from .._tensor import Tensor
from ..autograd import no_grad
from ..random import Generator, _is_pytorchs

_LINEAR = ["linear", *(f"conv{kind}{rank}d" for kind in ("", "_transpose") for rank in (1, 2, 3))]
_GAINS = {**dict.fromkeys(_LINEAR, 1.0), "sigmoid": 1.0, "tanh": 5 / 3, "relu": math.sqrt(2), "selu": 3 / 4}


def calculate_gain(nonlinearity: str, param: float | None = None) -> float:
    """The factor on a weight's deviation that makes up for `nonlinearity`. `param` is `leaky_relu`'s slope."""
    if nonlinearity == "leaky_relu":
        slope = 0.01 if param is None else param
        return math.sqrt(2 / (1 + slope**2))
    if nonlinearity not in _GAINS:
        raise ValueError(f"calculate_gain: unknown nonlinearity {nonlinearity!r}")
    return _GAINS[nonlinearity]


def constant_(tensor: Tensor, val: float) -> Tensor:
    """Sets every element to `val`."""
    with no_grad():
        return tensor.fill_(val)


def zeros_(tensor: Tensor) -> Tensor:
    """Sets every element to 0."""
    return constant_(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    """Sets every element to 1."""
    return constant_(tensor, 1)


def eye_(tensor: Tensor) -> Tensor:
    """Sets a matrix to 1 on its diagonal and 0 elsewhere."""
    if tensor.dim() != 2:
        raise ValueError(f"eye_: expected a matrix, got shape {list(tensor.shape)}")
    with no_grad():
        return tensor.copy_(_ops.eye(tensor.shape[0], tensor.shape[1], dtype=tensor.dtype, device=tensor.device))


def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Draws every element evenly from between `a` and `b`."""
    with no_grad():
        return tensor.uniform_(a, b, generator=generator)


def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Draws every element from a normal with this `mean` and `std`."""
    with no_grad():
        return tensor.normal_(mean, std, generator=generator)


def trunc_normal_(
    tensor: Tensor,
    mean: float = 0.0,
    std: float = 1.0,
    a: float = -2.0,
    b: float = 2.0,
    generator: Generator | None = None,
) -> Tensor:
    """Normal draws that lie between `a` and `b`."""
    if not (std > 0 and a <= b):
        raise ValueError(f"trunc_normal_: expected std > 0 and a <= b, got {std=}, {a=} and {b=}")
    # Only the lower tail keeps the digits of its probabilities, so an interval above the mean is mirrored.
    scale = -std if a > mean else std
    low, high = sorted(math.erfc((mean - bound) / (scale * math.sqrt(2))) / 2 for bound in (a, b))
    with no_grad():
        if (
            _is_pytorchs(generator)
            and not tensor.is_meta
            and _fill_by_rejection(tensor, mean, std, a, b, high - low, generator)
        ):
            return tensor
        levels = tensor.new_empty(tensor.shape, dtype=float64).uniform_(low, high, generator=generator)
        draws = _ops._special_ndtri(levels.clamp(min=sys.float_info.min))
        return tensor.copy_((draws * scale + mean).clamp(a, b))


def _fill_by_rejection(
    tensor: Tensor, mean: float, std: float, a: float, b: float, mass: float, generator: Generator | None
) -> bool:
    """The truncated normal with PyTorch's numbers: each round draws the whole tensor, and keeps what was still missing.

    `mass` is the probability of the interval. Returns False, and draws nothing, if the rounds might not end.
    """
    # The squared distance from the mean to the interval, in deviations.
    gap = ((min(max(mean, a), b) - mean) / std) ** 2
    is_wide = mass > 0.3
    if not is_wide and not mass * math.sqrt(2 * math.pi) > 1e-3 * math.exp(-gap / 2) * (b - a) / std:
        return False
    missing = _ops.ones_like(tensor, dtype=boolean)
    while missing.any():
        draws = _ops.empty_like(tensor)
        if is_wide:
            draws.normal_(mean, std, generator=generator)
            is_rejected = (draws < a) | (draws > b)
        else:
            draws.uniform_(a, b, generator=generator)
            levels = _ops.empty_like(tensor).uniform_(generator=generator)
            is_rejected = levels.log() > (gap - ((draws - mean) / std).square()) / 2
        tensor.copy_(draws.where(missing, tensor))
        missing &= is_rejected
    return True


def orthogonal_(tensor: Tensor, gain: float = 1, generator: Generator | None = None) -> Tensor:
    """Orthonormal rows or columns, whichever are fewer, with all axes but the first flattened."""
    if tensor.dim() < 2:
        raise ValueError(f"orthogonal_: expected two or more axes, got shape {list(tensor.shape)}")
    rows, columns = tensor.shape[0], math.prod(tensor.shape[1:])
    with no_grad():
        basis = normal_(tensor.new_empty(rows, columns), generator=generator).double()
        q, r = _ops._linalg_qr(basis.t() if rows < columns else basis)
        # With a positive diagonal in R, every Q is equally likely.
        tall = q * r.diagonal().sign()
        return tensor.copy_(gain * (tall.t() if rows < columns else tall).reshape(tensor.shape))


def dirac_(tensor: Tensor, groups: int = 1) -> Tensor:
    """The filters with which a convolution passes on as many channels of each group as it can."""
    if tensor.dim() not in (3, 4, 5) or tensor.shape[0] % groups:
        raise ValueError(f"dirac_: shape {list(tensor.shape)} is not that of a convolution in {groups} group(s)")
    centre = zeros_(tensor).detach()[(..., *(taps // 2 for taps in tensor.shape[2:]))]
    for group in centre.chunk(groups):
        eye_(group)
    return tensor


def sparse_(tensor: Tensor, sparsity: float, std: float = 0.01, generator: Generator | None = None) -> Tensor:
    """Normal draws, with that fraction of each column zero."""
    if tensor.dim() != 2:
        raise ValueError(f"sparse_: expected a matrix, got shape {list(tensor.shape)}")
    rows = len(tensor)
    with no_grad():
        for column in normal_(tensor, 0, std, generator).t():
            column[_ops.randperm(rows, device=tensor.device, generator=generator)[: math.ceil(sparsity * rows)]] = 0
    return tensor


def xavier_uniform_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Uniform draws with the variance `2 * gain**2 / (fan_in + fan_out)`."""
    return _uniform_with_deviation(tensor, _xavier_deviation(tensor, gain), generator)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    """Normal draws with the variance `2 * gain**2 / (fan_in + fan_out)`."""
    return normal_(tensor, 0, _xavier_deviation(tensor, gain), generator)


def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Uniform draws with the variance `gain**2 / fan`, for the gain of `nonlinearity`."""
    return _uniform_with_deviation(tensor, _kaiming_deviation(tensor, a, mode, nonlinearity), generator)


def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    """Normal draws with the variance `gain**2 / fan`, for the gain of `nonlinearity`."""
    return normal_(tensor, 0, _kaiming_deviation(tensor, a, mode, nonlinearity), generator)


# Other libraries call these.
_no_grad_uniform_, _no_grad_normal_, _no_grad_trunc_normal_, _no_grad_fill_ = (
    uniform_,
    normal_,
    trunc_normal_,
    constant_,
)


def _calculate_fan_in_and_fan_out(tensor: Tensor) -> tuple[int, int]:
    # Unlike `shape`, `dim` raises the ValueError that PyTorch gives for a lazy parameter.
    return _init.fans_of([tensor.size(axis) for axis in range(tensor.dim())])


def _calculate_correct_fan(tensor: Tensor, mode: str) -> int:
    fan_in, fan_out = _calculate_fan_in_and_fan_out(tensor)
    if mode.lower() not in ("fan_in", "fan_out"):
        raise ValueError(f"init: mode must be 'fan_in' or 'fan_out', got {mode!r}")
    return fan_in if mode.lower() == "fan_in" else fan_out


def _xavier_deviation(weight: Tensor, gain: float) -> float:
    return _init.xavier_deviation(*_calculate_fan_in_and_fan_out(weight), float(gain))


def _kaiming_deviation(weight: Tensor, slope: float, mode: str, nonlinearity: str) -> float:
    return _init.kaiming_deviation(_calculate_correct_fan(weight, mode), calculate_gain(nonlinearity, slope))


def _uniform_with_deviation(weight: Tensor, deviation: float, generator: Generator | None) -> Tensor:
    bound = _init.uniform_bound(deviation)
    return uniform_(weight, -bound, bound, generator)


def _uniform_by_fan_in(fan_in: int, *tensors: Tensor | None) -> None:
    """How the built-in layers start their weights and biases: evenly within `1 / sqrt(fan_in)` of 0."""
    bound = 1 / math.sqrt(fan_in) if fan_in else 0
    for tensor in tensors:
        if tensor is not None:
            uniform_(tensor, -bound, bound)


# PyTorch's older spellings.
constant, normal, uniform, orthogonal = constant_, normal_, uniform_, orthogonal_
xavier_normal, xavier_uniform = xavier_normal_, xavier_uniform_
kaiming_normal, kaiming_uniform = kaiming_normal_, kaiming_uniform_
