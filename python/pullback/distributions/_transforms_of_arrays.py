"""Transforms whose events are vectors or matrices."""

import math
from collections.abc import Sequence

from .. import linalg
from .._C import ops as _ops
from .._dtypes import Size, finfo
from .._tensor import Tensor
from ..nn import functional as F
from . import constraints
from ._transform import _Comparable, _require_axes
from .utils import _positive, _triangle_side, tril_matrix_to_vec, vec_to_tril_matrix


class ReshapeTransform(_Comparable):
    """Gives the trailing axes `in_shape` the shape `out_shape`."""

    bijective = True

    def __init__(self, in_shape: Sequence[int], out_shape: Sequence[int], cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.in_shape, self.out_shape = Size(in_shape), Size(out_shape)
        if math.prod(in_shape) != math.prod(out_shape):
            raise ValueError(f"ReshapeTransform: {list(in_shape)} and {list(out_shape)} differ in their elements")
        self.domain = constraints.independent(constraints.real, len(in_shape))
        self.codomain = constraints.independent(constraints.real, len(out_shape))

    def _call(self, x: Tensor) -> Tensor:
        return x.reshape(self.forward_shape(x.shape))

    def _inverse(self, y: Tensor) -> Tensor:
        return y.reshape(self.inverse_shape(y.shape))

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x.new_zeros(x.shape[: x.dim() - len(self.in_shape)])

    def _with_end(self, shape: Size, old: Size, new: Size) -> Size:
        _require_axes(self, shape, len(old))
        kept = len(shape) - len(old)
        if tuple(shape[kept:]) != old:
            raise ValueError(f"ReshapeTransform: expected a shape that ends with {list(old)}, got {list(shape)}")
        return Size((*shape[:kept], *new))

    def forward_shape(self, shape: Size) -> Size:
        return self._with_end(shape, self.in_shape, self.out_shape)

    def inverse_shape(self, shape: Size) -> Size:
        return self._with_end(shape, self.out_shape, self.in_shape)


class SoftmaxTransform(_Comparable):
    """Softmax along the last axis. It is not injective, and its inverse is the logarithm."""

    domain = constraints.real_vector
    codomain = constraints.simplex

    def _call(self, x: Tensor) -> Tensor:
        return x.softmax(-1)

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()

    def forward_shape(self, shape: Size) -> Size:
        _require_axes(self, shape, 1)
        return shape

    inverse_shape = forward_shape


def _sums_before(terms: Tensor) -> Tensor:
    """The sum of the earlier terms along the last axis, at each position and at one beyond the last."""
    return F.pad(terms.cumsum(-1), (1, 0))


def _sums_after(terms: Tensor) -> Tensor:
    """The sum of the later terms along the last axis, at each position but the last."""
    return terms[..., 1:].flip(-1).cumsum(-1).flip(-1)


class StickBreakingTransform(_Comparable):
    """Onto a simplex of one more element: each number is the logit of a share of what the earlier ones have left.

    The logits are shifted so that zeros give equal parts.
    """

    domain = constraints.real_vector
    codomain = constraints.simplex
    bijective = True

    @staticmethod
    def _shifts(like: Tensor) -> Tensor:
        return _ops.arange(like.shape[-1], 0, -1, dtype=like.dtype, device=like.device).log()

    def _call(self, x: Tensor) -> Tensor:
        logits = x - self._shifts(x)
        return _positive((F.pad(F.logsigmoid(logits), (0, 1)) + _sums_before(F.logsigmoid(-logits))).exp())

    def _inverse(self, y: Tensor) -> Tensor:
        left = _positive(_sums_after(y))
        return y[..., :-1].log() - left.log() + self._shifts(left)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        """The Jacobian is triangular, and its determinant is the product of all the parts."""
        return y.log().sum(-1)

    def forward_shape(self, shape: Size) -> Size:
        _require_axes(self, shape, 1)
        return Size((*shape[:-1], shape[-1] + 1))

    def inverse_shape(self, shape: Size) -> Size:
        _require_axes(self, shape, 1)
        return Size((*shape[:-1], shape[-1] - 1))


def _factor_from_partial_correlations(partial: Tensor) -> Tensor:
    """The Cholesky factor of a correlation matrix, from the partial correlations below a diagonal of zeros."""
    eps = finfo(partial.dtype).eps
    inside = partial.clamp(eps - 1, 1 - eps)
    lengths_left = (_sums_before((-inside.square()).log1p())[..., :-1] / 2).exp()
    return (inside + _ops.eye(partial.shape[-1], dtype=partial.dtype, device=partial.device)) * lengths_left


class CorrCholeskyTransform(_Comparable):
    """Onto Cholesky factors of correlation matrices. The tanh of each number is a partial correlation."""

    domain = constraints.real_vector
    codomain = constraints.corr_cholesky
    bijective = True

    def _call(self, x: Tensor) -> Tensor:
        return _factor_from_partial_correlations(vec_to_tril_matrix(x.tanh(), -1))

    def _inverse(self, y: Tensor) -> Tensor:
        squares_after = tril_matrix_to_vec(F.pad(_sums_after(y.square()), (0, 1)), -1)
        return (tril_matrix_to_vec(y, -1) * squares_after.rsqrt()).asinh()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        # The slope of each tanh counts once for itself, and half for each later element below the diagonal in its row.
        side = y.shape[-1]
        rows, columns = _ops.tril_indices(side, side, -1, device=x.device)
        log_slopes = math.log(4) + F.logsigmoid(2 * x) + F.logsigmoid(-2 * x)
        return (log_slopes * (rows - columns + 1)).sum(-1) / 2

    def forward_shape(self, shape: Size) -> Size:
        _require_axes(self, shape, 1)
        side = _triangle_side(shape[-1], -1)
        return Size((*shape[:-1], side, side))

    def inverse_shape(self, shape: Size) -> Size:
        _require_axes(self, shape, 2)
        if shape[-2] != shape[-1]:
            raise ValueError(f"CorrCholeskyTransform: expected square matrices, got shape {list(shape)}")
        return Size((*shape[:-2], shape[-1] * (shape[-1] - 1) // 2))


def _with_diagonal(matrix: Tensor, diagonal: Tensor) -> Tensor:
    return matrix.tril(-1) + diagonal.diag_embed()


class LowerCholeskyTransform(_Comparable):
    """Keeps the lower triangle of a matrix, and takes the exponential of its diagonal."""

    domain = constraints.independent(constraints.real, 2)
    codomain = constraints.lower_cholesky

    def _call(self, x: Tensor) -> Tensor:
        return _with_diagonal(x, x.diagonal(0, -2, -1).exp())

    def _inverse(self, y: Tensor) -> Tensor:
        return _with_diagonal(y, y.diagonal(0, -2, -1).log())


class PositiveDefiniteTransform(_Comparable):
    """The matrix whose Cholesky factor `LowerCholeskyTransform` gives."""

    domain = constraints.independent(constraints.real, 2)
    codomain = constraints.positive_definite

    def _call(self, x: Tensor) -> Tensor:
        root = LowerCholeskyTransform()(x)
        return root @ root.mT

    def _inverse(self, y: Tensor) -> Tensor:
        return LowerCholeskyTransform().inv(linalg.cholesky(y))
