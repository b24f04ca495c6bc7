"""Layers and losses as functions. Where the signatures agree, a name here is the op itself, with no Python between."""

from collections.abc import Iterable, Sequence

from .._C import ops as _ops
from .._dtypes import dtype
from .._tensor import Tensor
from ..overrides import _overridable

_Sizes = int | Iterable[int]

adaptive_avg_pool1d = _ops.adaptive_avg_pool1d
avg_pool1d = _ops.avg_pool1d
avg_pool2d = _ops.avg_pool2d
batch_norm = _ops.batch_norm
conv1d = _ops.conv1d
conv2d = _ops.conv2d
conv3d = _ops.conv3d
conv_transpose1d = _ops.conv_transpose1d
conv_transpose2d = _ops.conv_transpose2d
conv_transpose3d = _ops.conv_transpose3d
cross_entropy = _ops.cross_entropy
gelu = _ops.gelu
l1_loss = _ops.l1_loss
layer_norm = _ops.layer_norm
leaky_relu_ = _ops.leaky_relu_
linear = _ops.linear
max_pool1d_with_indices = _ops.max_pool1d_with_indices
max_pool2d_with_indices = _ops.max_pool2d_with_indices
mse_loss = _ops.mse_loss
nll_loss = _ops.nll_loss
one_hot = _ops.one_hot
relu_ = _ops.relu_
scaled_dot_product_attention = _ops.scaled_dot_product_attention
sigmoid = _ops.sigmoid
softplus = _ops.softplus
tanh = _ops.tanh


@_overridable
def relu(input: Tensor, inplace: bool = False) -> Tensor:
    return _ops.relu_(input) if inplace else _ops.relu(input)


@_overridable
def leaky_relu(input: Tensor, negative_slope: float = 0.01, inplace: bool = False) -> Tensor:
    return _ops.leaky_relu_(input, negative_slope) if inplace else _ops.leaky_relu(input, negative_slope)


@_overridable
def silu(input: Tensor, inplace: bool = False) -> Tensor:
    return _ops.silu_(input) if inplace else _ops.silu(input)


@_overridable
def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """While training, zeroes each element with probability `p` and scales the rest to keep the mean."""
    return _ops.dropout_(input, p, training) if inplace else _ops.dropout(input, p, training)


@_overridable
def softmax(input: Tensor, dim: int | None = None, *, dtype: dtype | None = None) -> Tensor:
    return _ops.softmax(input, _class_axis(input) if dim is None else dim, dtype)


@_overridable
def log_softmax(input: Tensor, dim: int | None = None, *, dtype: dtype | None = None) -> Tensor:
    return _ops.log_softmax(input, _class_axis(input) if dim is None else dim, dtype)


def _class_axis(input: Tensor) -> int:
    """Programs that name no axis mean the first of a vector or an image, and the second of a batch of either."""
    return 0 if input.dim() in (0, 1, 3) else 1


@_overridable
def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """The rows of `weight` that `input` names. Row `padding_idx` gets no gradient."""
    if max_norm is not None or scale_grad_by_freq:
        raise NotImplementedError("embedding: Pullback does not support max_norm or scale_grad_by_freq")
    return _ops.embedding(input, weight, padding_idx, sparse)


@_overridable
def pad(input: Tensor, pad: Sequence[int], mode: str = "constant", value: float | None = None) -> Tensor:
    """`pad` gives the amounts before and after each axis, from the last axis backwards."""
    if mode != "constant":
        raise NotImplementedError(f"pad: Pullback supports only mode='constant', got {mode!r}")
    return _ops.constant_pad_nd(input, pad, 0 if value is None else value)


@_overridable
def max_pool1d(
    input: Tensor,
    kernel_size: _Sizes,
    stride: _Sizes | None = None,
    padding: _Sizes = 0,
    dilation: _Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    both = _ops.max_pool1d_with_indices(input, kernel_size, stride, padding, dilation, ceil_mode)
    return both if return_indices else both[0]


@_overridable
def max_pool2d(
    input: Tensor,
    kernel_size: _Sizes,
    stride: _Sizes | None = None,
    padding: _Sizes = 0,
    dilation: _Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Tensor | tuple[Tensor, Tensor]:
    both = _ops.max_pool2d_with_indices(input, kernel_size, stride, padding, dilation, ceil_mode)
    return both if return_indices else both[0]


@_overridable
def adaptive_avg_pool2d(input: Tensor, output_size: int | Sequence[int | None]) -> Tensor:
    """None in `output_size` keeps the input's size."""
    if isinstance(output_size, Sequence):
        output_size = [input.size(i - len(output_size)) if n is None else n for i, n in enumerate(output_size)]
    return _ops.adaptive_avg_pool2d(input, output_size)
