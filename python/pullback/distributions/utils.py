"""What the distributions share."""

import functools
from collections.abc import Sequence
from typing import Any

from .._C import get_default_dtype
from .._C import ops as _ops
from .._dtypes import finfo
from .._functions.creation import as_tensor
from .._functions.op_wrappers import broadcast_tensors
from .._tensor import Tensor

lazy_property = functools.cached_property


def broadcast_all(*values: Tensor | float) -> tuple[Tensor, ...]:
    """Numbers take the dtype and device of the first tensor."""
    first = next((value for value in values if isinstance(value, Tensor)), None)
    dtype, device = (get_default_dtype(), None) if first is None else (first.dtype, first.device)
    if not dtype.is_floating_point:
        dtype = get_default_dtype()
    return broadcast_tensors(
        *(each if isinstance(each, Tensor) else as_tensor(each, dtype=dtype, device=device) for each in values)
    )


def _standard_normal(shape: Sequence[int], dtype: Any, device: Any) -> Tensor:
    return _ops.randn(shape, dtype=dtype, device=device)


def clamp_probs(probs: Tensor) -> Tensor:
    """Keeps probabilities one epsilon away from 0 and 1."""
    eps = finfo(probs.dtype).eps
    return probs.clamp(eps, 1 - eps)


def probs_to_logits(probs: Tensor, is_binary: bool = False) -> Tensor:
    """Logarithms of the probabilities, or with `is_binary` of their odds."""
    inside = clamp_probs(probs)
    return inside.log() - (-inside).log1p() if is_binary else inside.log()


def logits_to_probs(logits: Tensor, is_binary: bool = False) -> Tensor:
    """Softmax along the last axis, or with `is_binary` the sigmoid."""
    return logits.sigmoid() if is_binary else logits.softmax(-1)


def _sum_rightmost(value: Tensor, dim: int) -> Tensor:
    return value.sum(tuple(range(-dim, 0))) if dim else value


def _positive(value: Tensor) -> Tensor:
    """Replaces values that have rounded to zero by the smallest positive one."""
    return value.clamp(min=finfo(value.dtype).tiny)
