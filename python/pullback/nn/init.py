"""First values for weights. Each function fills its tensor in place, unseen by autograd, and returns it."""

import math

from .._C import ops as _ops
from .._tensor import Tensor
from ..autograd import no_grad
from ..random import Generator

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
    with no_grad():
        return tensor.fill_(val)


def zeros_(tensor: Tensor) -> Tensor:
    return constant_(tensor, 0)


def ones_(tensor: Tensor) -> Tensor:
    return constant_(tensor, 1)


def eye_(tensor: Tensor) -> Tensor:
    if tensor.dim() != 2:
        raise ValueError(f"eye_: expected a matrix, got shape {list(tensor.shape)}")
    with no_grad():
        return tensor.copy_(_ops.eye(tensor.shape[0], tensor.shape[1], dtype=tensor.dtype, device=tensor.device))


def uniform_(tensor: Tensor, a: float = 0.0, b: float = 1.0, generator: Generator | None = None) -> Tensor:
    with no_grad():
        return tensor.uniform_(a, b, generator=generator)


def normal_(tensor: Tensor, mean: float = 0.0, std: float = 1.0, generator: Generator | None = None) -> Tensor:
    with no_grad():
        return tensor.normal_(mean, std, generator=generator)


def xavier_uniform_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    return _uniform_with_deviation(tensor, _xavier_deviation(tensor, gain), generator)


def xavier_normal_(tensor: Tensor, gain: float = 1.0, generator: Generator | None = None) -> Tensor:
    return normal_(tensor, 0, _xavier_deviation(tensor, gain), generator)


def kaiming_uniform_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    return _uniform_with_deviation(tensor, _kaiming_deviation(tensor, a, mode, nonlinearity), generator)


def kaiming_normal_(
    tensor: Tensor,
    a: float = 0,
    mode: str = "fan_in",
    nonlinearity: str = "leaky_relu",
    generator: Generator | None = None,
) -> Tensor:
    return normal_(tensor, 0, _kaiming_deviation(tensor, a, mode, nonlinearity), generator)


def _fans(weight: Tensor) -> dict[str, int]:
    """At least 1 each, so that an empty weight divides nothing by zero."""
    if weight.dim() < 2:
        raise ValueError(f"init: a weight needs two or more axes to have fans, but its shape is {list(weight.shape)}")
    outputs, inputs, *window = weight.shape
    return {"fan_in": max(1, inputs * math.prod(window)), "fan_out": max(1, outputs * math.prod(window))}


def _xavier_deviation(weight: Tensor, gain: float) -> float:
    return gain * math.sqrt(2 / sum(_fans(weight).values()))


def _kaiming_deviation(weight: Tensor, slope: float, mode: str, nonlinearity: str) -> float:
    fan = _fans(weight).get(mode.lower())
    if fan is None:
        raise ValueError(f"init: mode must be 'fan_in' or 'fan_out', got {mode!r}")
    return calculate_gain(nonlinearity, slope) / math.sqrt(fan)


def _uniform_with_deviation(weight: Tensor, deviation: float, generator: Generator | None) -> Tensor:
    bound = math.sqrt(3) * deviation
    return uniform_(weight, -bound, bound, generator)
