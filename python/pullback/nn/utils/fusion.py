"""Folding a batch normalization into the layer before it, for inference."""

import copy
from typing import Any, TypeVar

from ..._C import ops as _ops
from ..._tensor import Tensor
from ..modules.module import Module
from ..parameter import Parameter

_M = TypeVar("_M", bound=Module)


def fuse_conv_bn_weights(
    conv_w: Tensor,
    conv_b: Tensor | None,
    bn_rm: Tensor,
    bn_rv: Tensor,
    bn_eps: float,
    bn_w: Tensor | None,
    bn_b: Tensor | None,
    transpose: bool = False,
) -> tuple[Parameter, Parameter]:
    """The weight and bias of a convolution that also normalizes by these statistics."""
    slope = (bn_rv + bn_eps).rsqrt() * (1 if bn_w is None else bn_w)
    before = _ops.zeros_like(bn_rm, dtype=conv_w.dtype) if conv_b is None else conv_b
    weight = conv_w * slope.view(-1, *[1] * (conv_w.dim() - 1 - transpose))
    bias = (before - bn_rm) * slope + (0 if bn_b is None else bn_b)
    return (
        Parameter(weight.to(conv_w.dtype), conv_w.requires_grad),
        Parameter(bias.to(before.dtype), before.requires_grad),
    )


def fuse_linear_bn_weights(
    linear_w: Tensor, linear_b: Tensor | None, bn_rm: Tensor, bn_rv: Tensor, bn_eps: float, bn_w: Tensor, bn_b: Tensor
) -> tuple[Parameter, Parameter]:
    """The weight and bias of a linear layer that also normalizes by these statistics."""
    return fuse_conv_bn_weights(linear_w, linear_b, bn_rm, bn_rv, bn_eps, bn_w, bn_b)


def fuse_conv_bn_eval(conv: _M, bn: Module, transpose: bool = False) -> _M:
    """A copy of `conv` that computes `bn(conv(x))`. Both must be in evaluation mode."""
    if conv.training or bn.training or bn.running_mean is None:
        raise AssertionError("fusing needs both layers in evaluation mode, and running statistics; call eval() first")
    fused: Any = copy.deepcopy(conv)
    norm = bn.running_mean, bn.running_var, bn.eps, bn.weight, bn.bias
    fused.weight, fused.bias = fuse_conv_bn_weights(conv.weight, conv.bias, *norm, transpose)
    return fused


def fuse_linear_bn_eval(linear: _M, bn: Module) -> _M:
    """A copy of `linear` that computes `bn(linear(x))`. Both must be in evaluation mode."""
    return fuse_conv_bn_eval(linear, bn)
