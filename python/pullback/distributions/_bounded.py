"""Distributions of numbers in (0, 1) besides the beta, and of angles."""

import math
from collections.abc import Sequence

from .._C import ops as _ops
from .._dtypes import float64
from .._tensor import Tensor
from . import constraints
from ._discrete import _one_of, _Trials
from ._location_scale import Uniform
from ._transformed import _Derived
from ._transforms_of_numbers import _inside_unit_interval
from .distribution import Distribution, _Shape
from .exp_family import ExponentialFamily
from .transforms import AffineTransform, PowerTransform, Transform
from .utils import clamp_probs, euler_constant


class Kumaraswamy(_Derived):
    """Like the beta distribution, but its `cdf` is `1 - (1 - x ** concentration1) ** concentration0`."""

    arg_constraints = {"concentration1": constraints.positive, "concentration0": constraints.positive}
    support = constraints.unit_interval
    concentration1: Tensor
    concentration0: Tensor

    def __init__(
        self, concentration1: Tensor | float, concentration0: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self._init_with(validate_args, concentration1=concentration1, concentration0=concentration0)

    @property
    def base_dist(self) -> Distribution:
        return Uniform(_ops.zeros_like(self.concentration0), 1, False)

    @property
    def transforms(self) -> list[Transform]:
        first, last = (PowerTransform(each.reciprocal()) for each in (self.concentration0, self.concentration1))
        return [first, AffineTransform(1.0, -1.0), last]

    def _moment(self, order: int) -> Tensor:
        a, b = 1 + order / self.concentration1, self.concentration0
        return b * (a.lgamma() + b.lgamma() - (a + b).lgamma()).exp()

    @property
    def mean(self) -> Tensor:
        return self._moment(1)

    @property
    def mode(self) -> Tensor:
        a, b = self.concentration1, self.concentration0
        return (((a - 1) / (a * b - 1)) ** a.reciprocal()).masked_fill((a < 1) | (b < 1), math.nan)

    @property
    def variance(self) -> Tensor:
        return self._moment(2) - self._moment(1).square()

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        draw = self.icdf(clamp_probs(self._uniform(sample_shape, self.concentration0)))
        return _inside_unit_interval(draw)

    def _log_prob(self, value: Tensor) -> Tensor:
        a, b = self.concentration1, self.concentration0
        return (a * b).log() + (a - 1).xlogy(value) + (b - 1).xlogy(-(a * value.log()).expm1())

    def _cdf(self, value: Tensor) -> Tensor:
        return -(self.concentration0 * (-(value**self.concentration1)).log1p()).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        return (-((-value).log1p() / self.concentration0).expm1()) ** self.concentration1.reciprocal()

    def entropy(self) -> Tensor:
        a, b = self.concentration1, self.concentration0
        return 1 - 1 / b + (1 - 1 / a) * ((b + 1).digamma() + euler_constant) - (a * b).log()


# B(2k) / (2k)! for k from 1, where B are the Bernoulli numbers.
_BERNOULLI_TERMS = (1 / 12, -1 / 720, 1 / 30240, -1 / 1209600, 1 / 47900160)
_SERIES_RADIUS = 0.25


def _even_series(x: Tensor, coefficients: Sequence[float]) -> Tensor:
    square, total = x.square(), _ops.zeros_like(x)
    for coefficient in reversed(coefficients):
        total = total * square + coefficient
    return total


class ContinuousBernoulli(_Trials, ExponentialFamily):
    """A number in [0, 1] whose density goes with `probs ** x * (1 - probs) ** (1 - x)`.

    The closed forms cancel near `probs = 1/2`, so series replace them there, and at least within `lims`.
    """

    support = constraints.unit_interval
    has_rsample = True
    _mean_carrier_measure = 0

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        lims: tuple[float, float] = (0.499, 0.501),
        validate_args: bool | None = None,
    ) -> None:
        self._lims = lims
        self._init_with(validate_args, **_one_of(probs, logits))

    def _split(self, logits: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Where the series applies; and the logits for it and for the closed form, each harmless elsewhere."""
        chance = logits.detach().sigmoid()
        near = (logits.abs() < _SERIES_RADIUS) | ((chance > self._lims[0]) & (chance < self._lims[1]))
        return near, logits.where(near, 0), logits.masked_fill(near, 1)

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return (self.logits,)

    def _log_normalizer(self, x: Tensor) -> Tensor:
        near, small, large = self._split(x)
        series = small / 2 + small.square() * _even_series(
            small, [c / (2 * k + 2) for k, c in enumerate(_BERNOULLI_TERMS)]
        )
        return series.where(near, large.clamp(min=0) + (-(-large.abs()).expm1() / large.abs()).log())

    @property
    def mean(self) -> Tensor:
        near, small, large = self._split(self.logits)
        return 0.5 + (small * _even_series(small, _BERNOULLI_TERMS)).where(near, 0.5 / (large / 2).tanh() - 1 / large)

    @property
    def variance(self) -> Tensor:
        near, small, large = self._split(self.logits)
        series = _even_series(small, [c * (2 * k + 1) for k, c in enumerate(_BERNOULLI_TERMS)])
        return series.where(near, large**-2 - (-large.abs()).exp() / (-large.abs()).expm1().square())

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        return self.icdf(self._uniform(sample_shape, self.logits))

    def _log_prob(self, value: Tensor) -> Tensor:
        return value * self.logits - self._log_normalizer(self.logits)

    def _falling(self, value: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Where the density is flat and where it rises; and its log-slope and `value`, mirrored so that it falls."""
        logits, value = self.logits.to(float64), value.to(float64)
        flat, rises = logits.abs() < 1e-6, logits > 0
        return flat, rises, -logits.abs().masked_fill(flat, 1), (1 - value).where(rises, value)

    def _cdf(self, value: Tensor) -> Tensor:
        value = value.clamp(0, 1)
        flat, rises, slope, x = self._falling(value)
        share = (slope * x).expm1() / slope.expm1()
        nearly_uniform = value - self.logits * value * (1 - value) / 2
        return nearly_uniform.where(flat, (1 - share).where(rises, share).to(nearly_uniform.dtype))

    def icdf(self, value: Tensor) -> Tensor:
        flat, rises, slope, share = self._falling(value)
        x = ((share * slope.expm1()).log1p() / slope).clamp(max=1)
        nearly_uniform = value + self.logits * value * (1 - value) / 2
        return nearly_uniform.where(flat, (1 - x).where(rises, x).to(nearly_uniform.dtype))

    def entropy(self) -> Tensor:
        return self._log_normalizer(self.logits) - self.mean * self.logits


class VonMises(Distribution):
    """An angle whose density goes with `exp(concentration * cos(x - loc))`. Samples are in [-pi, pi)."""

    arg_constraints = {"loc": constraints.real, "concentration": constraints.positive}
    support = constraints.real
    loc: Tensor
    concentration: Tensor

    def __init__(self, loc: Tensor | float, concentration: Tensor | float, validate_args: bool | None = None) -> None:
        self._init_with(validate_args, loc=loc, concentration=concentration)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        """The circular variance."""
        return 1 - _ops._special_i1e(self.concentration) / _ops._special_i0e(self.concentration)

    def _log_prob(self, value: Tensor) -> Tensor:
        below_peak = 2 * self.concentration * ((value - self.loc) / 2).sin().square()
        return -below_peak - (2 * math.pi * _ops._special_i0e(self.concentration)).log()

    def sample(self, sample_shape: _Shape = ()) -> Tensor:
        """Best and Fisher's rejection from a wrapped Cauchy distribution, in half angles so that nothing cancels."""
        sharpness = self.concentration.detach().to(float64).clamp(1e-100, 1e100)
        half = 0.5 / sharpness
        excess = half + half.square() / (1 + (1 + half.square()).sqrt())
        offsets = sharpness.new_zeros(self._extended_shape(sample_shape))
        pending = _ops.ones_like(offsets).bool()
        while pending.any():
            tangent = (math.pi * (self._uniform(sample_shape, sharpness) - 0.5)).tan()
            proposal = 2 * (tangent * (excess / (excess + 2)).sqrt()).atan()
            c = sharpness * (excess + 2 * (proposal / 2).sin().square())
            offsets = proposal.where(pending, offsets)
            # A NaN concentration compares false, and so ends the loop with a NaN sample.
            pending &= self._uniform(sample_shape, sharpness) > c * (1 - c).exp()
        return ((offsets + self.loc.detach() + math.pi) % (2 * math.pi) - math.pi).to(self.loc.dtype)
