"""Sets of values that a parameter or a sample may take."""

import math
from typing import Any

from .._tensor import Tensor


class Constraint:
    """A set of valid values, whose `check` tells which events lie in it."""

    is_discrete = False
    event_dim = 0

    def check(self, value: Tensor) -> Tensor:
        """Whether each event of `value` is in the set."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"{type(self).__name__.lstrip('_')}({', '.join(f'{k}={v}' for k, v in vars(self).items())})"


class _Interval(Constraint):
    """The numbers between two bounds, with both of them."""

    def __init__(self, lower_bound: Any, upper_bound: Any = math.inf) -> None:
        self.lower_bound = lower_bound
        self.upper_bound = upper_bound

    def check(self, value: Tensor) -> Tensor:
        return (value >= self.lower_bound) & (value <= self.upper_bound)


class _GreaterThan(_Interval):
    """The numbers above a bound."""

    def check(self, value: Tensor) -> Tensor:
        return value > self.lower_bound


class _HalfOpenInterval(_Interval):
    """The numbers between two bounds, without the upper one."""

    def check(self, value: Tensor) -> Tensor:
        return (value >= self.lower_bound) & (value < self.upper_bound)


class _IntegerInterval(_Interval):
    """The whole numbers between two bounds, with both of them."""

    is_discrete = True

    def check(self, value: Tensor) -> Tensor:
        return super().check(value) & (value.remainder(1) == 0)


class _Independent(Constraint):
    """Another constraint, which must hold throughout some more trailing axes."""

    def __init__(self, base_constraint: Constraint, reinterpreted_batch_ndims: int) -> None:
        self.base_constraint = base_constraint
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims
        self.is_discrete = base_constraint.is_discrete
        self.event_dim = base_constraint.event_dim + reinterpreted_batch_ndims

    def check(self, value: Tensor) -> Tensor:
        holds = self.base_constraint.check(value)
        for _ in range(self.reinterpreted_batch_ndims):
            holds = holds.all(-1)
        return holds


class _Simplex(Constraint):
    event_dim = 1

    def check(self, value: Tensor) -> Tensor:
        return (value >= 0).all(-1) & ((value.sum(-1) - 1).abs() < 1e-5)


class _OneHot(_Simplex):
    is_discrete = True

    def check(self, value: Tensor) -> Tensor:
        return super().check(value) & boolean.check(value).all(-1)


class _Multinomial(Constraint):
    """Vectors of counts that add up to no more than a bound."""

    is_discrete = True
    event_dim = 1

    def __init__(self, upper_bound: Any) -> None:
        self.upper_bound = upper_bound

    def check(self, value: Tensor) -> Tensor:
        return (value >= 0).all(-1) & (value.sum(-1) <= self.upper_bound)


class _LowerCholesky(Constraint):
    event_dim = 2

    def check(self, value: Tensor) -> Tensor:
        return (value.tril() == value).flatten(-2).all(-1) & (value.diagonal(0, -2, -1) > 0).all(-1)


class _PositiveDefinite(Constraint):
    event_dim = 2

    def check(self, value: Tensor) -> Tensor:
        """Symmetric, and Gaussian elimination meets only positive pivots."""
        holds, rest = value.isclose(value.mT, atol=1e-6).flatten(-2).all(-1), value.detach()
        for _ in range(value.shape[-1]):
            holds = holds & (rest[..., 0, 0] > 0)
            rest = rest[..., 1:, 1:] - rest[..., 1:, :1] / rest[..., :1, :1] * rest[..., :1, 1:]
        return holds


def less_than(upper_bound: Any) -> Constraint:
    """The numbers below a bound."""
    return _HalfOpenInterval(-math.inf, upper_bound)


interval = greater_than_eq = _Interval
greater_than = _GreaterThan
half_open_interval = _HalfOpenInterval
integer_interval = _IntegerInterval
independent = _Independent
multinomial = _Multinomial

real = _Interval(-math.inf)
real_vector = _Independent(real, 1)
positive = _GreaterThan(0.0)
nonnegative = _Interval(0.0)
unit_interval = _Interval(0.0, 1.0)
boolean = _IntegerInterval(0, 1)
nonnegative_integer = _IntegerInterval(0)
positive_integer = _IntegerInterval(1)
simplex = _Simplex()
one_hot = _OneHot()
lower_cholesky = _LowerCholesky()
positive_definite = _PositiveDefinite()
