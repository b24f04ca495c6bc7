"""The normal distribution of vectors, with a full covariance or with a low-rank one."""

import math
from typing import Any

from .. import linalg
from .._C import ops as _ops
from .._functions.op_wrappers import broadcast_shapes
from .._tensor import Tensor
from . import constraints
from .distribution import Distribution, _Shape
from .utils import lazy_property


def _identity_like(matrix: Tensor) -> Tensor:
    return _ops.eye(matrix.shape[-1], dtype=matrix.dtype, device=matrix.device)


def _solve_lower(lower: Tensor, right: Tensor) -> Tensor:
    return linalg.solve_triangular(lower, right, upper=False)


def _half_log_det(root: Tensor) -> Tensor:
    """For the matrix with this Cholesky factor."""
    return root.diagonal(0, -2, -1).log().sum(-1)


def _batch_trace_XXT(matrix: Tensor) -> Tensor:
    return matrix.square().sum((-2, -1))


def _batch_mv(matrix: Tensor, vector: Tensor) -> Tensor:
    return (vector.unsqueeze(-2) @ matrix.mT).squeeze(-2)


def _batch_mahalanobis(root: Tensor, offsets: Tensor) -> Tensor:
    """The squared length of each vector with `root` divided out. Vectors that share a matrix are solved at once."""
    batch, size = broadcast_shapes(root.shape[:-2], offsets.shape[:-1]), offsets.shape[-1]
    own = (*(1,) * (len(batch) - root.dim() + 2), *root.shape[:-2])
    shared = [axis for axis, extent in enumerate(own) if extent == 1]
    last = list(range(-len(shared), 0))
    columns = offsets.expand(*batch, size).movedim(shared, last)
    matrices, vectors = [extent for extent in own if extent != 1], [batch[axis] for axis in shared]
    solved = _solve_lower(root.reshape(*matrices, size, size), columns.reshape(*matrices, size, math.prod(vectors)))
    return solved.square().sum(-2).reshape([*matrices, *vectors]).movedim(last, shared)


def _precision_to_scale_tril(precision: Tensor) -> Tensor:
    # Reversing both axes turns the factor of the inverse into an upper triangular one.
    return _solve_lower(linalg.cholesky(precision.flip(-2, -1)).flip(-2, -1).mT, _identity_like(precision))


class _WithCovariance(Distribution):
    """A distribution that takes one of three matrices: a covariance, its inverse, or its lower triangular root."""

    _unbroadcasted_scale_tril: Tensor
    _matrix_constraints = {
        "covariance_matrix": constraints.positive_definite,
        "precision_matrix": constraints.positive_definite,
        "scale_tril": constraints.lower_cholesky,
    }

    def _only_matrix(self, *matrices: Tensor | None) -> tuple[str, Tensor]:
        given = [
            (name, each) for name, each in zip(self._matrix_constraints, matrices, strict=True) if each is not None
        ]
        if len(given) != 1 or given[0][1].dim() < 2 or given[0][1].shape[-2] != given[0][1].shape[-1]:
            raise ValueError(
                f"{type(self).__name__} takes exactly one square covariance_matrix, precision_matrix or scale_tril"
            )
        return given[0]

    def _set_matrix(self, name: str, matrix: Tensor) -> None:
        """Checks and factorises the matrix before it is broadcast, so that each distinct one is handled once."""
        if self._validate_args:
            self._require(self._matrix_constraints[name], matrix, f"parameter {name}")
        vars(self)[name] = self._over_batch(matrix)
        if name != "scale_tril":
            matrix = linalg.cholesky(matrix) if name == "covariance_matrix" else _precision_to_scale_tril(matrix)
        self._unbroadcasted_scale_tril = matrix

    def _over_batch(self, matrix: Tensor) -> Tensor:
        return matrix.expand(*self._batch_shape, *matrix.shape[-2:])

    @lazy_property
    def scale_tril(self) -> Tensor:
        return self._over_batch(self._unbroadcasted_scale_tril)

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        return self._over_batch(self._unbroadcasted_scale_tril @ self._unbroadcasted_scale_tril.mT)

    @lazy_property
    def precision_matrix(self) -> Tensor:
        root = self._unbroadcasted_scale_tril
        return self._over_batch(_ops.cholesky_solve(_identity_like(root), root))


class _VectorNormal(Distribution):
    """A subclass says how to measure with its covariance."""

    support = constraints.real_vector
    has_rsample = True
    loc: Tensor

    def _squared_distance(self, offset: Tensor) -> Tensor:
        raise NotImplementedError

    def _log_volume(self) -> Tensor:
        """Half the logarithm of the covariance's determinant."""
        raise NotImplementedError

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    def _log_prob(self, value: Tensor) -> Tensor:
        constant = self._event_shape[0] * math.log(2 * math.pi)
        return -(self._squared_distance(value - self.loc) + constant) / 2 - self._log_volume()

    def entropy(self) -> Tensor:
        # A subclass may present the vector under another `event_shape`, so the length comes from `_event_shape`.
        constant = self._event_shape[0] / 2 * math.log(2 * math.pi * math.e)
        return (self._log_volume() + constant).expand(self._batch_shape)


class MultivariateNormal(_VectorNormal, _WithCovariance):
    """Takes one of three matrices: the covariance, its inverse, or its lower triangular root."""

    arg_constraints = {"loc": constraints.real_vector, **_WithCovariance._matrix_constraints}

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        name, matrix = self._only_matrix(covariance_matrix, precision_matrix, scale_tril)
        if loc.shape[-1:] != matrix.shape[-1:]:
            raise ValueError(
                f"MultivariateNormal: loc of shape {list(loc.shape)} does not fit {name} of {list(matrix.shape)}"
            )
        self.loc = loc.expand(*broadcast_shapes(loc.shape[:-1], matrix.shape[:-2]), -1)
        super().__init__(self.loc.shape[:-1], self.loc.shape[-1:], validate_args)
        self._set_matrix(name, matrix)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Stored pickles call the Cholesky factor `_root`."""
        vars(self).update({"_unbroadcasted_scale_tril" if name == "_root" else name: state[name] for name in state})

    def _squared_distance(self, offset: Tensor) -> Tensor:
        return _batch_mahalanobis(self._unbroadcasted_scale_tril, offset)

    def _log_volume(self) -> Tensor:
        return _half_log_det(self._unbroadcasted_scale_tril)

    def _squared_size(self, columns: Tensor) -> Tensor:
        """The sum of `_squared_distance` over the columns of a matrix."""
        return _batch_trace_XXT(_solve_lower(self._unbroadcasted_scale_tril, columns))

    def _precision_diagonal(self) -> Tensor:
        root = self._unbroadcasted_scale_tril
        return _solve_lower(root, _identity_like(root)).square().sum(-2)

    @property
    def variance(self) -> Tensor:
        return self._unbroadcasted_scale_tril.square().sum(-1).expand(*self._batch_shape, -1)

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        return self.loc + _batch_mv(self._unbroadcasted_scale_tril, self._noise(_ops.randn, sample_shape, self.loc))


def _batch_capacitance_tril(factor: Tensor, diagonal: Tensor) -> Tensor:
    """The Cholesky factor of `I + W.T @ inv(D) @ W`, through which Woodbury's identity inverts `W @ W.T + D`."""
    return linalg.cholesky((factor.mT / diagonal.unsqueeze(-2)) @ factor + _identity_like(factor))


def _batch_lowrank_logdet(factor: Tensor, diagonal: Tensor, capacitance_tril: Tensor) -> Tensor:
    return diagonal.log().sum(-1) + 2 * _half_log_det(capacitance_tril)


def _batch_lowrank_mahalanobis(factor: Tensor, diagonal: Tensor, x: Tensor, capacitance_tril: Tensor) -> Tensor:
    scaled = x / diagonal
    return (x * scaled).sum(-1) - _batch_mahalanobis(capacitance_tril, _batch_mv(factor.mT, scaled))


class LowRankMultivariateNormal(_VectorNormal):
    """Has the covariance `cov_factor @ cov_factor.T + diag(cov_diag)`, and factorises only a matrix of its rank."""

    arg_constraints = {
        "loc": constraints.real_vector,
        "cov_factor": constraints.independent(constraints.real, 2),
        "cov_diag": constraints.independent(constraints.positive, 1),
    }

    def __init__(self, loc: Tensor, cov_factor: Tensor, cov_diag: Tensor, validate_args: bool | None = None) -> None:
        event = loc.shape[-1:]
        problem = (
            f"LowRankMultivariateNormal: loc, cov_factor and cov_diag of the shapes {list(loc.shape)}, "
            f"{list(cov_factor.shape)} and {list(cov_diag.shape)} do not fit each other"
        )
        if not event or cov_factor.shape[-2:-1] != event or cov_diag.shape[-1:] != event:
            raise ValueError(problem)
        try:
            batch = broadcast_shapes(loc.shape[:-1], cov_factor.shape[:-2], cov_diag.shape[:-1])
        except RuntimeError as error:
            raise ValueError(problem) from error
        self.loc, self.cov_diag = loc.expand(*batch, -1), cov_diag.expand(*batch, -1)
        self.cov_factor = cov_factor.expand(*batch, -1, -1)
        super().__init__(batch, event, validate_args)
        self._unbroadcasted_cov_factor, self._unbroadcasted_cov_diag = cov_factor, cov_diag
        self._capacitance_tril = _batch_capacitance_tril(cov_factor, cov_diag)

    def _wider(self, name: str, value: object, batch_shape: _Shape) -> object:
        return value if name == "_capacitance_tril" else super()._wider(name, value, batch_shape)

    def _squared_distance(self, offset: Tensor) -> Tensor:
        factor, diagonal = self._unbroadcasted_cov_factor, self._unbroadcasted_cov_diag
        return _batch_lowrank_mahalanobis(factor, diagonal, offset, self._capacitance_tril)

    def _log_volume(self) -> Tensor:
        factor, diagonal = self._unbroadcasted_cov_factor, self._unbroadcasted_cov_diag
        return _batch_lowrank_logdet(factor, diagonal, self._capacitance_tril) / 2

    def _precision_correction(self) -> Tensor:
        """The matrix A for which the precision is `inv(D) - A.T @ A`."""
        scaled = self._unbroadcasted_cov_factor.mT / self._unbroadcasted_cov_diag.unsqueeze(-2)
        return _solve_lower(self._capacitance_tril, scaled)

    def _squared_size(self, columns: Tensor) -> Tensor:
        """The sum of `_squared_distance` over the columns of a matrix."""
        plain = (columns.square().sum(-1) / self._unbroadcasted_cov_diag).sum(-1)
        return plain - _batch_trace_XXT(self._precision_correction() @ columns)

    def _precision_diagonal(self) -> Tensor:
        return self._unbroadcasted_cov_diag.reciprocal() - self._precision_correction().square().sum(-2)

    @property
    def variance(self) -> Tensor:
        return self.cov_diag + self._unbroadcasted_cov_factor.square().sum(-1)

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        factor = self._unbroadcasted_cov_factor
        return (factor @ factor.mT + self._unbroadcasted_cov_diag.diag_embed()).expand(*self._batch_shape, -1, -1)

    @lazy_property
    def precision_matrix(self) -> Tensor:
        correction = self._precision_correction()
        precision = self._unbroadcasted_cov_diag.reciprocal().diag_embed() - correction.mT @ correction
        return precision.expand(*self._batch_shape, -1, -1)

    @lazy_property
    def scale_tril(self) -> Tensor:
        # With the diagonal divided out, every eigenvalue is at least 1, so the factorisation is safe.
        roots = self._unbroadcasted_cov_diag.sqrt().unsqueeze(-1)
        scaled = self._unbroadcasted_cov_factor / roots
        inner = scaled @ scaled.mT
        return (roots * linalg.cholesky(inner + _identity_like(inner))).expand(*self._batch_shape, -1, -1)

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        shape = (*sample_shape, *self._batch_shape, self.cov_factor.shape[-1])
        factors = _ops.randn(shape, dtype=self.loc.dtype, device=self.loc.device)
        noise = self._unbroadcasted_cov_diag.sqrt() * self._noise(_ops.randn, sample_shape, self.loc)
        return self.loc + _batch_mv(self._unbroadcasted_cov_factor, factors) + noise
