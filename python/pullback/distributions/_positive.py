"""Distributions of positive numbers: symmetric ones folded at zero, exponentials of normal ones, and power laws."""

import math
from typing import Any

from .._C import ops as _ops
from .._tensor import Tensor
from . import constraints
from ._gamma import Exponential
from ._location_scale import Cauchy, Normal
from ._transformed import TransformedDistribution, _Derived
from .distribution import Distribution, _Shape
from .transforms import AbsTransform, AffineTransform, ExpTransform, PowerTransform, StickBreakingTransform, Transform
from .utils import clamp_probs, euler_constant


class _Folded(_Derived):
    arg_constraints = {"scale": constraints.positive}
    support = constraints.nonnegative
    base_dist: Normal | Cauchy

    def _fold(self, symmetric: Normal | Cauchy) -> None:
        self.base_dist = symmetric
        self._init_unchecked(symmetric.batch_shape, (), symmetric)

    @property
    def transforms(self) -> list[Transform]:
        return [AbsTransform()]

    @property
    def scale(self) -> Tensor:
        return self.base_dist.scale

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        return self.base_dist.rsample(sample_shape).abs()

    def _log_prob(self, value: Tensor) -> Tensor:
        return (self.base_dist._log_prob(value) + math.log(2)).masked_fill(value < 0, -math.inf)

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

    def __init__(self, scale: Tensor | float, validate_args: bool | None = None) -> None:
        self._fold(Normal(0, scale, validate_args))

    @property
    def mean(self) -> Tensor:
        return self.scale * math.sqrt(2 / math.pi)

    @property
    def variance(self) -> Tensor:
        return self.scale.square() - self.mean.square()


class HalfCauchy(_Folded):
    """The magnitude of a Cauchy variable around 0."""

    def __init__(self, scale: Tensor | float, validate_args: bool | None = None) -> None:
        self._fold(Cauchy(0, scale, validate_args))

    @property
    def mean(self) -> Tensor:
        return self.scale.new_full(self.batch_shape, math.inf)

    variance = mean


class Weibull(_Derived):
    """`scale` times a standard exponential variable to the power `1 / concentration`."""

    arg_constraints = {"scale": constraints.positive, "concentration": constraints.positive}
    support = constraints.positive
    scale: Tensor
    concentration: Tensor

    def __init__(self, scale: Tensor | float, concentration: Tensor | float, validate_args: bool | None = None) -> None:
        self._init_with(validate_args, scale=scale, concentration=concentration)

    @property
    def base_dist(self) -> Distribution:
        return Exponential(_ops.ones_like(self.scale), False)

    @property
    def transforms(self) -> list[Transform]:
        return [PowerTransform(self.concentration.reciprocal()), AffineTransform(0, self.scale)]

    @property
    def mode(self) -> Tensor:
        return self.scale * (1 - self.concentration.reciprocal()).clamp(min=0) ** self.concentration.reciprocal()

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
        return 1 + (self.scale / self.concentration).log() + euler_constant * (1 - self.concentration.reciprocal())

    @property
    def mean(self) -> Tensor:
        return self._moment(1)

    @property
    def variance(self) -> Tensor:
        return self._moment(2) - self._moment(1).square()


class Pareto(_Derived):
    """A number above `scale`, which exceeds `x` with the chance `(scale / x) ** alpha`."""

    arg_constraints = {"alpha": constraints.positive, "scale": constraints.positive}
    scale: Tensor
    alpha: Tensor

    def __init__(self, scale: Tensor | float, alpha: Tensor | float, validate_args: bool | None = None) -> None:
        self._init_with(validate_args, scale=scale, alpha=alpha)

    @property
    def base_dist(self) -> Distribution:
        return Exponential(self.alpha, False)

    @property
    def transforms(self) -> list[Transform]:
        return [ExpTransform(), AffineTransform(0, self.scale)]

    @constraints.dependent_property(is_discrete=False, event_dim=0)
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


class GeneralizedPareto(Distribution):
    """Excesses over a high threshold. The tail is heavy for a positive `concentration`, and ends for a negative one."""

    arg_constraints = {"loc": constraints.real, "scale": constraints.positive, "concentration": constraints.real}
    has_rsample = True
    loc: Tensor
    scale: Tensor
    concentration: Tensor

    def __init__(
        self,
        loc: Tensor | float,
        scale: Tensor | float,
        concentration: Tensor | float,
        validate_args: bool | None = None,
    ) -> None:
        self._init_with(validate_args, loc=loc, scale=scale, concentration=concentration)

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> constraints.Constraint:
        end = self.loc - self.scale / self.concentration
        return constraints.interval(self.loc, end.masked_fill(self.concentration >= 0, math.inf))

    @property
    def mean(self) -> Tensor:
        return self.loc + self.scale / (1 - self.concentration).masked_fill(self.concentration >= 1, math.nan)

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        rest = (1 - 2 * self.concentration).masked_fill(self.concentration >= 0.5, math.nan)
        return (self.scale / (1 - self.concentration)).square() / rest

    def _safe_concentration(self) -> tuple[Tensor, Tensor]:
        """Where it is 0, and the formulas need their limits; and a value that is safe to divide by."""
        is_zero = self.concentration.abs() < 1e-12
        return is_zero, self.concentration.masked_fill(is_zero, 1)

    def _log_survival(self, value: Tensor) -> Tensor:
        (is_zero, shape), z = self._safe_concentration(), (value - self.loc) / self.scale
        return (self.concentration * z.square() / 2 - z).where(is_zero, -(shape * z).log1p() / shape)

    def log_survival_function(self, value: Tensor) -> Tensor:
        if self._validate_args:
            self._validate_sample(value)
        return self._log_survival(value)

    def log_cdf(self, value: Tensor) -> Tensor:
        return self.cdf(value).log()

    def _cdf(self, value: Tensor) -> Tensor:
        return -self._log_survival(value).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        (is_zero, shape), wait = self._safe_concentration(), -(-value).log1p()
        z = (wait + self.concentration * wait.square() / 2).where(is_zero, (shape * wait).expm1() / shape)
        return self.loc + self.scale * z

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        return self.icdf(self._uniform(sample_shape, self.loc))

    def _log_prob(self, value: Tensor) -> Tensor:
        return (1 + self.concentration) * self._log_survival(value) - self.scale.log()

    def entropy(self) -> Tensor:
        return self.scale.log() + self.concentration + 1


class LogNormal(TransformedDistribution):
    """The exponential of a normal variable with this `loc` and `scale`."""

    arg_constraints = Normal.arg_constraints
    support = constraints.positive
    has_rsample = True
    base_dist: Normal

    def __init__(self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None) -> None:
        super().__init__(Normal(loc, scale, validate_args), ExpTransform(), validate_args)

    @property
    def loc(self) -> Tensor:
        return self.base_dist.loc

    @property
    def scale(self) -> Tensor:
        return self.base_dist.scale

    @property
    def mean(self) -> Tensor:
        return (self.loc + self.scale.square() / 2).exp()

    @property
    def mode(self) -> Tensor:
        return (self.loc - self.scale.square()).exp()

    @property
    def variance(self) -> Tensor:
        return self.scale.square().expm1() * self.mean.square()

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() + self.loc


class LogisticNormal(TransformedDistribution):
    """A point of a simplex, which `StickBreakingTransform` makes from a normal vector that has one element fewer."""

    arg_constraints = Normal.arg_constraints
    support = constraints.simplex
    has_rsample = True

    def __init__(self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None) -> None:
        normal = Normal(loc, scale, validate_args)
        super().__init__(normal if normal.batch_shape else normal.expand([1]), StickBreakingTransform(), validate_args)

    @property
    def loc(self) -> Any:
        return self.base_dist.base_dist.loc

    @property
    def scale(self) -> Any:
        return self.base_dist.base_dist.scale
