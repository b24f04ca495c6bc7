"""Distributions of covariance matrices, and of the Cholesky factors of correlation matrices."""

import math

from .. import linalg
from .._C import ops as _ops
from .._functions.creation import as_tensor
from .._functions.op_wrappers import broadcast_shapes
from .._tensor import Tensor
from . import constraints
from ._gamma import Beta, _standard_gamma
from ._multivariate_normal import _half_log_det, _solve_lower, _WithCovariance
from ._transforms_of_arrays import _factor_from_partial_correlations
from .distribution import Distribution, _Shape
from .exp_family import ExponentialFamily
from .utils import _all_in_every_sample, broadcast_all


def _falling_by_halves(first: Tensor, count: int) -> Tensor:
    """`first`, `first - 1/2` and so on, along a new last axis."""
    return first.unsqueeze(-1) - _ops.arange(count, dtype=first.dtype, device=first.device) / 2


class Wishart(_WithCovariance, ExponentialFamily):
    """The sum of the outer products of `df` normal vectors around 0 with this covariance. `df` need not be whole."""

    support = constraints.positive_definite
    has_rsample = True
    _mean_carrier_measure = 0

    def __init__(
        self,
        df: Tensor | float,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        name, matrix = self._only_matrix(covariance_matrix, precision_matrix, scale_tril)
        degrees = as_tensor(df, matrix.dtype, matrix.device)
        if not _all_in_every_sample(degrees > matrix.shape[-1] - 1):
            raise ValueError(f"Wishart: df must be above {matrix.shape[-1] - 1} for these matrices, got {df}")
        self.df = degrees.expand(broadcast_shapes(degrees.shape, matrix.shape[:-2]))
        super().__init__(self.df.shape, matrix.shape[-2:], validate_args)
        self._set_matrix(name, matrix)

    @property
    def arg_constraints(self) -> dict[str, constraints.Constraint]:  # type: ignore[override]
        return {**self._matrix_constraints, "df": constraints.greater_than(self._size - 1)}

    @property
    def _size(self) -> int:
        return self.event_shape[-1]

    @property
    def mean(self) -> Tensor:
        return self.df[..., None, None] * self.covariance_matrix

    @property
    def mode(self) -> Tensor:
        excess = (self.df - self._size - 1)[..., None, None]
        return excess.masked_fill(excess <= 0, math.nan) * self.covariance_matrix

    @property
    def variance(self) -> Tensor:
        diagonal = self.covariance_matrix.diagonal(0, -2, -1)
        products = diagonal.unsqueeze(-1) * diagonal.unsqueeze(-2)
        return self.df[..., None, None] * (self.covariance_matrix.square() + products)

    def _bartlett_sampling(self, sample_shape: _Shape) -> Tensor:
        shapes = _falling_by_halves(self.df / 2, self._size).expand(self._extended_shape(sample_shape)[:-1])
        lower = self._noise(_ops.randn, sample_shape, self.df).tril(-1)
        root = self._unbroadcasted_scale_tril @ (lower + (2 * _standard_gamma(shapes)).sqrt().diag_embed())
        return root @ root.mT

    def rsample(self, sample_shape: _Shape = (), max_try_correction: int | None = None) -> Tensor:
        """Matrices that rounding has left singular are drawn again, at most `max_try_correction` times, or 10."""
        sample = self._bartlett_sampling(sample_shape)
        for _ in range(10 if max_try_correction is None else max_try_correction):
            if (valid := self.support.check(sample)).all():
                break
            sample = sample.where(valid[..., None, None], self._bartlett_sampling(sample_shape))
        return sample

    def _log_constant(self, half_df: Tensor, log_det: Tensor) -> Tensor:
        return half_df * (log_det + self._size * math.log(2)) + half_df.mvlgamma(self._size)

    def _log_prob(self, value: Tensor) -> Tensor:
        root, value_root = self._unbroadcasted_scale_tril, linalg.cholesky(value)
        trace = _solve_lower(root, value_root).square().sum((-2, -1))
        powers = (self.df - self._size - 1) * _half_log_det(value_root)
        return powers - trace / 2 - self._log_constant(self.df / 2, 2 * _half_log_det(root))

    def entropy(self) -> Tensor:
        half_df, log_det = self.df / 2, 2 * _half_log_det(self._unbroadcasted_scale_tril)
        mean_log_det = _falling_by_halves(half_df, self._size).digamma().sum(-1) + self._size * math.log(2) + log_det
        return (
            self._log_constant(half_df, log_det) + half_df * self._size - (self.df - self._size - 1) / 2 * mean_log_det
        )

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return self.precision_matrix / -2, (self.df - self._size - 1) / 2

    def _log_normalizer(self, x: Tensor, y: Tensor) -> Tensor:
        return self._log_constant(y + (self._size + 1) / 2, -2 * _half_log_det(linalg.cholesky(-2 * x)))


class LKJCholesky(Distribution):
    """The Cholesky factor of a correlation matrix, whose density goes with `det ** (concentration - 1)`."""

    arg_constraints = {"concentration": constraints.positive}
    support = constraints.corr_cholesky

    def __init__(self, dim: int, concentration: Tensor | float = 1.0, validate_args: bool | None = None) -> None:
        if dim < 2:
            raise ValueError(f"LKJCholesky: dim must be at least 2, got {dim}")
        self.dim = dim
        (self.concentration,) = broadcast_all(concentration)
        super().__init__(self.concentration.shape, (dim, dim), validate_args)

    def _column_shapes(self) -> Tensor:
        """In Lewandowski, Kurowicka and Joe's vine, each column's partial correlations are symmetric beta variables."""
        return _falling_by_halves(self.concentration + (self.dim - 2) / 2, self.dim - 1)

    def sample(self, sample_shape: _Shape = ()) -> Tensor:
        shapes = self._column_shapes().detach().unsqueeze(-2).expand(*self.batch_shape, self.dim, -1)
        partial = 2 * Beta(shapes, shapes, False).sample(sample_shape) - 1
        return _factor_from_partial_correlations(_ops.cat([partial, partial[..., :1]], -1).tril(-1))

    def _log_prob(self, value: Tensor) -> Tensor:
        shapes, size = self._column_shapes(), self.dim
        powers = ((2 * shapes - 2) * value.diagonal(0, -2, -1)[..., 1:].log()).sum(-1)
        gammas = shapes.lgamma().sum(-1) - (size - 1) * (shapes[..., 0] + 0.5).lgamma()
        return powers - gammas - size * (size - 1) / 4 * math.log(math.pi)
