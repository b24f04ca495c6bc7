"""Activations, softmax and dropout."""

from collections.abc import Sequence

from ..._C import ops as _ops
from ..._dtypes import dtype
from ..._tensor import Tensor
from ...overrides import _overridable

__all__ = [
    "alpha_dropout",
    "celu",
    "dropout",
    "dropout1d",
    "dropout2d",
    "dropout3d",
    "elu",
    "feature_alpha_dropout",
    "gumbel_softmax",
    "hardsigmoid",
    "hardswish",
    "hardtanh",
    "leaky_relu",
    "log_softmax",
    "mish",
    "normalize",
    "relu",
    "relu6",
    "rrelu",
    "selu",
    "silu",
    "softmax",
    "softmin",
    "threshold",
]


@_overridable
def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """Zeroes negative elements."""
    return (_ops.relu_ if inplace else _ops.relu)(input)


@_overridable
def relu6(input: Tensor, inplace: bool = False) -> Tensor:
    """Clamps to [0, 6]."""
    return (_ops.relu6_ if inplace else _ops.relu6)(input)


@_overridable
def silu(input: Tensor, inplace: bool = False) -> Tensor:
    """`x * sigmoid(x)`."""
    return (_ops.silu_ if inplace else _ops.silu)(input)


@_overridable
def selu(input: Tensor, inplace: bool = False) -> Tensor:
    """An ELU with constants that keep the mean near 0 and the variance near 1."""
    return (_ops.selu_ if inplace else _ops.selu)(input)


@_overridable
def mish(input: Tensor, inplace: bool = False) -> Tensor:
    """`x * tanh(softplus(x))`."""
    return (_ops.mish_ if inplace else _ops.mish)(input)


@_overridable
def hardsigmoid(input: Tensor, inplace: bool = False) -> Tensor:
    """`x / 6 + 1 / 2`, clamped to [0, 1]."""
    return (_ops.hardsigmoid_ if inplace else _ops.hardsigmoid)(input)


@_overridable
def hardswish(input: Tensor, inplace: bool = False) -> Tensor:
    """`x * hardsigmoid(x)`."""
    return (_ops.hardswish_ if inplace else _ops.hardswish)(input)


@_overridable
def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    """Scales negative elements by `negative_slope`."""
    return (_ops.leaky_relu_ if inplace else _ops.leaky_relu)(input, negative_slope)


@_overridable
def elu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`x` where it is positive, and elsewhere `alpha * (exp(x) - 1)`."""
    return (_ops.elu_ if inplace else _ops.elu)(input, alpha)


@_overridable
def celu(input: Tensor, alpha: float = 1.0, inplace: bool = False) -> Tensor:
    """`x` where it is positive, and elsewhere `alpha * (exp(x / alpha) - 1)`."""
    return (_ops.celu_ if inplace else _ops.celu)(input, alpha)


@_overridable
def hardtanh(input: Tensor, min_val: float = -1.0, max_val: float = 1.0, inplace: bool = False) -> Tensor:
    """Clamps to [min_val, max_val]."""
    return (_ops.hardtanh_ if inplace else _ops.hardtanh)(input, min_val, max_val)


@_overridable
def threshold(input: Tensor, threshold: float, value: float, inplace: bool = False) -> Tensor:
    """Puts `value` in the place of elements that do not exceed `threshold`."""
    return (_ops.threshold_ if inplace else _ops.threshold)(input, threshold, value)


@_overridable
def rrelu(
    input: Tensor, lower: float = 1 / 8, upper: float = 1 / 3, training: bool = False, inplace: bool = False
) -> Tensor:
    """A leaky ReLU whose slopes are drawn from [lower, upper] in training, and are their mean otherwise."""
    return (_ops.rrelu_ if inplace else _ops.rrelu)(input, lower, upper, training)


@_overridable
def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """While training, zeroes each element with probability `p` and scales the rest to keep the mean."""
    return (_ops.dropout_ if inplace else _ops.dropout)(input, p, training)


@_overridable
def alpha_dropout(input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False) -> Tensor:
    """Dropout for SELU networks, which keeps a mean of 0 and a variance of 1."""
    return (_ops.alpha_dropout_ if inplace else _ops.alpha_dropout)(input, p, training)


@_overridable
def feature_alpha_dropout(input: Tensor, p: float = 0.5, training: bool = False, inplace: bool = False) -> Tensor:
    """`alpha_dropout` of whole channels."""
    return (_ops.feature_alpha_dropout_ if inplace else _ops.feature_alpha_dropout)(input, p, training)


def _drop_channels(input: Tensor, p: float, training: bool, inplace: bool, batched: bool) -> Tensor:
    result: Tensor = (_ops.feature_dropout_ if inplace else _ops.feature_dropout)(
        input if batched else input[None], p, training
    )
    return input if inplace else result if batched else result[0]


@_overridable
def dropout1d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Dropout of whole channels, each of which spans the last axis."""
    if input.dim() not in (2, 3):
        raise RuntimeError(f"dropout1d: expected a 2D or 3D input, got shape {list(input.shape)}")
    return _drop_channels(input, p, training, inplace, input.dim() == 3)


@_overridable
def dropout2d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Dropout of whole channels. The first axis is always the batch, even in an input with three axes."""
    return _drop_channels(input, p, training, inplace, True)


@_overridable
def dropout3d(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Dropout of whole channels, each of which spans the last three axes."""
    return _drop_channels(input, p, training, inplace, input.dim() == 5)


@_overridable
def softmax(input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: dtype | None = None) -> Tensor:
    """Exponentials, scaled to sum to 1 along `dim`."""
    return _ops.softmax(input, _class_axis(input) if dim is None else dim, dtype)


@_overridable
def log_softmax(input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: dtype | None = None) -> Tensor:
    """`x - logsumexp(x)` along `dim`."""
    return _ops.log_softmax(input, _class_axis(input) if dim is None else dim, dtype)


@_overridable
def softmin(input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: dtype | None = None) -> Tensor:
    """The softmax of `-x`."""
    return softmax(-input, dim, dtype=dtype)


def _class_axis(input: Tensor) -> int:
    """The axis to use if none is given: the first of a vector or an image, and the second of a batch of either."""
    return 0 if input.dim() in (0, 1, 3) else 1


@_overridable
def gumbel_softmax(logits: Tensor, tau: float = 1, hard: bool = False, eps: float = 1e-10, dim: int = -1) -> Tensor:
    """A relaxed draw of a class. With `hard` it is one-hot, and has the gradient of the relaxed one."""
    return _ops.gumbel_softmax(logits, tau, hard, dim)


@_overridable
def normalize(
    input: Tensor, p: float = 2.0, dim: int | Sequence[int] | None = 1, eps: float = 1e-12, out: Tensor | None = None
) -> Tensor:
    """Divides by the `p`-norm along `dim`, or by `eps` if that is larger."""
    return _ops.normalize(input, p, dim, eps, out=out)
