"""What the distributions share."""

import functools
import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from .._C import _functorch, get_default_dtype
from .._C import ops as _ops
from .._dtypes import finfo
from .._functions.creation import as_tensor
from .._functions.op_wrappers import broadcast_tensors
from .._tensor import Tensor
from ..autograd import enable_grad

euler_constant = 0.5772156649015329

_Value = TypeVar("_Value")


def _all_in_every_sample(conditions: Tensor) -> bool:
    """Whether all elements are true. Under `vmap`, where a tensor has no single value, that is for the whole batch."""
    while _functorch.is_functorch_wrapped_tensor(conditions):
        conditions = _functorch.get_unwrapped(conditions)
    return bool(conditions.all())


class lazy_property(Generic[_Value]):
    """A property that is computed once. It records gradients even under `no_grad`, since later uses may need them."""

    def __init__(self, wrapped: Callable[[Any], _Value]) -> None:
        self.wrapped = wrapped
        functools.update_wrapper(self, wrapped)  # type: ignore[arg-type]

    def __get__(self, instance: Any, owner: type | None = None) -> _Value:
        if instance is None:
            return self  # type: ignore[return-value]
        with enable_grad():
            value = vars(instance)[self.wrapped.__name__] = self.wrapped(instance)
        return value


def broadcast_all(*values: Any) -> tuple[Tensor, ...]:
    """Numbers take the dtype and device of the first tensor."""
    for each in values:
        if not isinstance(each, Tensor | numbers.Number) and not hasattr(each, "__torch_function__"):
            raise ValueError(f"expected tensors and numbers, got {type(each).__name__}")
    first = next((value for value in values if isinstance(value, Tensor)), None)
    dtype, device = (get_default_dtype(), None) if first is None else (first.dtype, first.device)
    if not dtype.is_floating_point:
        dtype = get_default_dtype()
    return broadcast_tensors(
        *(as_tensor(each, dtype=dtype, device=device) if isinstance(each, numbers.Number) else each for each in values)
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
    """A value with fewer than `dim` axes is summed whole."""
    return value.sum(tuple(range(-min(dim, value.dim()), 0))) if dim > 0 else value


def _triangle_side(count: int, diag: int) -> int:
    """The side of the square matrix that has `count` elements on and below the diagonal `diag`."""
    # The count is a quadratic in the side.
    above = max(diag, 0)
    side = (math.isqrt(8 * (count + above * (above + 1)) + 1) - 2 * above - 1) // 2
    if side * (side + 1) // 2 + above * side - above * (above + 1) // 2 != count:
        raise ValueError(f"{count} elements do not fill a square matrix up to the diagonal {diag}")
    return side - min(diag, 0)


def tril_matrix_to_vec(mat: Tensor, diag: int = 0) -> Tensor:
    """The elements on and below the diagonal `diag` of each square matrix, row by row."""
    side = mat.shape[-1]
    if not -side <= diag < side:
        raise ValueError(f"tril_matrix_to_vec: diag must be in [{-side}, {side - 1}], got {diag}")
    rows, columns = _ops.tril_indices(side, side, diag, device=mat.device)
    return mat[..., rows, columns]


def vec_to_tril_matrix(vec: Tensor, diag: int = 0) -> Tensor:
    """The reverse of `tril_matrix_to_vec`, with zeros above the diagonal `diag`."""
    side = _triangle_side(vec.shape[-1], diag)
    rows, columns = _ops.tril_indices(side, side, diag, device=vec.device)
    flat = vec.new_zeros(*vec.shape[:-1], side * side).index_copy(-1, rows * side + columns, vec)
    return flat.unflatten(-1, (side, side))


def _positive(value: Tensor) -> Tensor:
    """Replaces values that have rounded to zero by the smallest positive one."""
    return value.clamp(min=finfo(value.dtype).tiny)
