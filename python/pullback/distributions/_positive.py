"""Distributions of positive numbers: symmetric ones folded at zero, the Weibull and the Pareto."""

import math

from .._tensor import Tensor
from . import constraints
from ._location_scale import _EULER, Cauchy, Normal
from .distribution import Distribution, _Shape
from .utils import clamp_probs


class _Folded(Distribution):
    arg_constraints = {"scale": constraints.positive}
    support = constraints.nonnegative
    has_rsample = True
    scale: Tensor
    _whole: type[Normal | Cauchy]

    def __init__(self, scale: Tensor | float, validate_args: bool | None = None) -> None:
        self._init_with(validate_args, scale=scale)
        self.base_dist = self._whole(0, self.scale, validate_args=False)

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        return self.base_dist.rsample(sample_shape).abs()

    def _log_prob(self, value: Tensor) -> Tensor:
        return (self.base_dist.log_prob(value) + math.log(2)).masked_fill(value < 0, -math.inf)

    def _cdf(self, value: Tensor) -> Tensor:
        return 2 * self.base_dist.cdf(value) - 1

    def icdf(self, value: Tensor) -> Tensor:
        return self.base_dist.icdf((1 + value) / 2)

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() - math.log(2)

    @property
    def mode(self) -> Tensor:
        return self.base_dist.mode


class HalfNormal(_Folded):
    """The magnitude of a normal variable around 0."""

    _whole = Normal

    @property
    def mean(self) -> Tensor:
        return self.scale * math.sqrt(2 / math.pi)

    @property
    def variance(self) -> Tensor:
        return self.scale.square() - self.mean.square()


class HalfCauchy(_Folded):
    """The magnitude of a Cauchy variable around 0."""

    _whole = Cauchy

    @property
    def mean(self) -> Tensor:
        return self.scale.new_full(self.batch_shape, math.inf)

    variance = mean


class Weibull(Distribution):
    """`scale` times a standard exponential variable to the power `1 / concentration`."""

    arg_constraints = {"scale": constraints.positive, "concentration": constraints.positive}
    support = constraints.positive
    has_rsample = True
    scale: Tensor
    concentration: Tensor

    def __init__(self, scale: Tensor | float, concentration: Tensor | float, validate_args: bool | None = None) -> None:
        self._init_with(validate_args, scale=scale, concentration=concentration)

    def _cumulative_hazard(self, value: Tensor) -> Tensor:
        return (value / self.scale) ** self.concentration

    def _moment(self, order: int) -> Tensor:
        return self.scale**order * (1 + order / self.concentration).lgamma().exp()

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        return self.icdf(clamp_probs(self._uniform(sample_shape, self.scale)))

    def _log_prob(self, value: Tensor) -> Tensor:
        hazard = (self.concentration / self.scale).log() + (self.concentration - 1).xlogy(value / self.scale)
        return hazard - self._cumulative_hazard(value)

    def _cdf(self, value: Tensor) -> Tensor:
        return -(-self._cumulative_hazard(value)).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        return self.scale * (-(-value).log1p()) ** self.concentration.reciprocal()

    def entropy(self) -> Tensor:
        return 1 + (self.scale / self.concentration).log() + _EULER * (1 - self.concentration.reciprocal())

    @property
    def mean(self) -> Tensor:
        return self._moment(1)

    @property
    def variance(self) -> Tensor:
        return self._moment(2) - self._moment(1).square()


class Pareto(Distribution):
    """A number above `scale`, which exceeds `x` with the chance `(scale / x) ** alpha`."""

    arg_constraints = {"alpha": constraints.positive, "scale": constraints.positive}
    has_rsample = True
    scale: Tensor
    alpha: Tensor

    def __init__(self, scale: Tensor | float, alpha: Tensor | float, validate_args: bool | None = None) -> None:
        self._init_with(validate_args, scale=scale, alpha=alpha)

    @property
    def support(self) -> constraints.Constraint:
        return constraints.greater_than_eq(self.scale)

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        return self.icdf(self._uniform(sample_shape, self.scale))

    def _log_prob(self, value: Tensor) -> Tensor:
        return (self.alpha / value).log() + self.alpha * (self.scale / value).log()

    def _cdf(self, value: Tensor) -> Tensor:
        return -(self.alpha * (self.scale / value).log()).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        return self.scale * (-(-value).log1p() / self.alpha).exp()

    def entropy(self) -> Tensor:
        return 1 + self.alpha.reciprocal() + (self.scale / self.alpha).log()

    @property
    def mean(self) -> Tensor:
        return (self.scale * self.alpha / (self.alpha - 1)).masked_fill(self.alpha <= 1, math.inf)

    @property
    def mode(self) -> Tensor:
        return self.scale

    @property
    def variance(self) -> Tensor:
        return (self.mean.square() / (self.alpha * (self.alpha - 2))).masked_fill(self.alpha <= 2, math.inf)
