"""The normal distribution of vectors. Its two triangular algorithms take one step for each dimension."""

import math

from .._C import ops as _ops
from .._tensor import Tensor
from ..nn import functional as F
from . import constraints
from .distribution import Distribution, _Shape
from .utils import broadcast_all


def _cholesky(matrix: Tensor) -> Tensor:
    rest, columns = (matrix + matrix.mT) / 2, []
    for i in range(matrix.shape[-1]):
        column = rest[..., 0] / rest[..., :1, 0].sqrt()
        rest = rest[..., 1:, 1:] - column[..., 1:, None] * column[..., None, 1:]
        columns.append(F.pad(column, (i, 0)))
    return _ops.stack(columns, -1)


def _inverse_of_lower(lower: Tensor) -> Tensor:
    rest, rows = _ops.eye(lower.shape[-1], dtype=lower.dtype, device=lower.device), []
    for i in range(lower.shape[-1]):
        rows.append(rest[..., :1, :] / lower[..., i, i, None, None])
        rest = rest[..., 1:, :] - lower[..., i + 1 :, i, None] * rows[-1]
    return _ops.cat(rows, -2)


def _times_vector(matrix: Tensor, vector: Tensor) -> Tensor:
    return (vector.unsqueeze(-2) @ matrix.mT).squeeze(-2)


class MultivariateNormal(Distribution):
    """Takes one of three matrices: the covariance, its inverse, or its lower triangular root."""

    arg_constraints = {"loc": constraints.real_vector}
    support = constraints.real_vector
    has_rsample = True

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        given = [each for each in (covariance_matrix, precision_matrix, scale_tril) if each is not None]
        if len(given) != 1 or loc.dim() < 1 or given[0].shape[-2:] != (loc.shape[-1],) * 2:
            raise ValueError(
                "MultivariateNormal takes a vector and one fitting covariance_matrix, precision_matrix or scale_tril"
            )
        if covariance_matrix is not None:
            self._root = _cholesky(covariance_matrix)
        elif precision_matrix is not None:
            # Reversing both axes turns the factor of the inverse into an upper triangular one.
            self._root = _inverse_of_lower(_cholesky(precision_matrix.flip(-2, -1)).flip(-2, -1).mT)
        else:
            self._root = given[0]
        self.loc = broadcast_all(loc, self._root[..., 0])[0]
        super().__init__(self.loc.shape[:-1], self.loc.shape[-1:], validate_args)
        if self._validate_args and not constraints.lower_cholesky.check(self._root).all():
            raise ValueError(
                "MultivariateNormal: the matrix must be positive definite, or a Cholesky factor as scale_tril"
            )

    def _wider(self, name: str, value: object, batch_shape: _Shape) -> object:
        """The matrices broadcast against `loc`, so they stay as they are."""
        return super()._wider(name, value, batch_shape) if name == "loc" else value

    @property
    def scale_tril(self) -> Tensor:
        return self._root.expand((*self.loc.shape, -1))

    @property
    def covariance_matrix(self) -> Tensor:
        return self.scale_tril @ self.scale_tril.mT

    @property
    def precision_matrix(self) -> Tensor:
        inverse = _inverse_of_lower(self.scale_tril)
        return inverse.mT @ inverse

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return self.scale_tril.square().sum(-1)

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        return self.loc + _times_vector(self._root, self._noise(_ops.randn, sample_shape, self.loc))

    def _log_prob(self, value: Tensor) -> Tensor:
        distance = _times_vector(_inverse_of_lower(self._root), value - self.loc).square().sum(-1)
        return (self.event_shape[0] - distance) / 2 - self.entropy()

    def entropy(self) -> Tensor:
        log_volume = self.scale_tril.diagonal(0, -2, -1).log().sum(-1)
        return log_volume + self.event_shape[0] / 2 * math.log(2 * math.pi * math.e)
