"""Distributions of counts and classes."""

import math
from typing import Any

from .._C import ops as _ops
from .._dtypes import Size, finfo, float64
from .._tensor import Tensor
from ..nn import functional as F
from . import constraints
from ._gamma import Beta, _standard_gamma
from .distribution import Distribution, _Shape
from .exp_family import ExponentialFamily
from .utils import _positive, broadcast_all, lazy_property, logits_to_probs, probs_to_logits


def _one_of(probs: Any, logits: Any) -> dict[str, Any]:
    if (probs is None) == (logits is None):
        raise ValueError("Either `probs` or `logits` must be specified, but not both.")
    return {"logits": logits} if probs is None else {"probs": probs}


class _WithChances(Distribution):
    """Takes `probs` or `logits`, and computes the other when it is first needed."""

    @lazy_property
    def _param(self) -> Tensor:
        given: Tensor = next(value for name, value in vars(self).items() if name in ("probs", "logits"))
        return given

    def _new(self, *args: Any, **kwargs: Any) -> Tensor:
        return self._param.new(*args, **kwargs)


class _Trials(_WithChances):
    arg_constraints = {"probs": constraints.unit_interval, "logits": constraints.real}

    @lazy_property
    def probs(self) -> Tensor:
        return logits_to_probs(self.logits, is_binary=True)

    @lazy_property
    def logits(self) -> Tensor:
        return probs_to_logits(self.probs, is_binary=True)

    @property
    def param_shape(self) -> Size:
        return self.batch_shape

    def _log_outcomes(self, successes: Tensor | float, failures: Tensor | float) -> Tensor:
        logits = self.logits.clamp(finfo(self.logits.dtype).min, finfo(self.logits.dtype).max)
        return successes * F.logsigmoid(logits) + failures * F.logsigmoid(-logits)


class Bernoulli(_Trials, ExponentialFamily):
    """1 with the chance that `probs` or `logits` gives, and otherwise 0."""

    support = constraints.boolean
    has_enumerate_support = True
    _mean_carrier_measure = 0

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._init_with(validate_args, **_one_of(probs, logits))

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return (self.probs > 0.5).to(self.probs.dtype).masked_fill(self.probs.eq(0.5), math.nan)

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: _Shape = ()) -> Tensor:
        return _ops.bernoulli(self.probs.detach().expand(self._extended_shape(sample_shape)))

    def _log_prob(self, value: Tensor) -> Tensor:
        return self._log_outcomes(value, 1 - value)

    def entropy(self) -> Tensor:
        return -self._log_outcomes(self.probs, 1 - self.probs)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._enumerated(_ops.arange(2).to(self.probs), expand)

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return (self.logits,)

    def _log_normalizer(self, x: Tensor) -> Tensor:
        return -F.logsigmoid(-x)


class Geometric(_Trials):
    """The number of failures before the first success."""

    support = constraints.nonnegative_integer

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._init_with(validate_args, **_one_of(probs, logits))
        if self._validate_args and probs is not None:
            self._require(constraints.positive, self.probs, "parameter probs")

    @property
    def mode(self) -> Tensor:
        return _ops.zeros_like(self._param)

    @property
    def mean(self) -> Tensor:
        return 1 / self.probs - 1

    @property
    def variance(self) -> Tensor:
        return self.mean / self.probs

    def sample(self, sample_shape: _Shape = ()) -> Tensor:
        return (_positive(self._uniform(sample_shape, self.probs)).log() / (-self.probs.detach()).log1p()).floor()

    def _log_prob(self, value: Tensor) -> Tensor:
        return self._log_outcomes(1, value)

    def entropy(self) -> Tensor:
        return -self._log_outcomes(1, self.mean)


class Binomial(_Trials):
    """The number of successes in `total_count` independent trials."""

    arg_constraints = {"total_count": constraints.nonnegative_integer, **_Trials.arg_constraints}
    has_enumerate_support = True
    total_count: Tensor

    def __init__(
        self,
        total_count: Tensor | float = 1,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._init_with(validate_args, **_one_of(probs, logits), total_count=total_count)
        self.total_count = self.total_count.to(self._param.dtype)

    @property
    def mode(self) -> Tensor:
        return ((self.total_count + 1) * self.probs).floor().minimum(self.total_count)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        most = self.total_count.max()
        if self.total_count.ne(most).any():
            raise NotImplementedError("Binomial can enumerate its support only if total_count is the same throughout")
        return self._enumerated(_ops.arange(int(most) + 1).to(self._param), expand)

    def entropy(self) -> Tensor:
        log_chances = self._log_prob(self.enumerate_support(False))
        return -(log_chances.exp() * log_chances).sum(0)

    @constraints.dependent_property(is_discrete=True, event_dim=0)
    def support(self) -> constraints.Constraint:
        return constraints.integer_interval(0, self.total_count)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, sample_shape: _Shape = ()) -> Tensor:
        """Draws the median of the trials' uniform numbers, which settles half of them, until none are left."""
        left = self.total_count.detach().to(float64).expand(self._extended_shape(sample_shape))
        p, successes = self.probs.detach().to(float64), _ops.zeros_like(left)
        while left.any():
            rank = (left / 2).floor() + 1
            median = Beta(rank, (left + 1 - rank).clamp(min=1), False).sample()
            below = (median < p) & (left > 0)
            successes = successes + rank * below
            left, p = (left - rank).where(below, rank - 1), ((p - median) / (1 - median)).where(below, p / median)
        return successes.to(self.probs.dtype)

    def _log_prob(self, value: Tensor) -> Tensor:
        failures = self.total_count - value
        ways = (self.total_count + 1).lgamma() - (value + 1).lgamma() - (failures + 1).lgamma()
        return ways + self._log_outcomes(value, failures)


class NegativeBinomial(_Trials):
    """The number of successes before `total_count` failures, which need not be a whole number."""

    arg_constraints = {
        "total_count": constraints.nonnegative,
        "probs": constraints.half_open_interval(0.0, 1.0),
        "logits": constraints.real,
    }
    support = constraints.nonnegative_integer
    total_count: Tensor

    def __init__(
        self,
        total_count: Tensor | float,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._init_with(validate_args, **_one_of(probs, logits), total_count=total_count)
        self.total_count = self.total_count.to(self._param.dtype)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.logits.exp()

    @property
    def mode(self) -> Tensor:
        return ((self.total_count - 1) * self.logits.exp()).floor().clamp(min=0)

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 + self.logits.exp())

    def sample(self, sample_shape: _Shape = ()) -> Tensor:
        """A Poisson count whose rate is a gamma variable."""
        failures = _positive(self.total_count.detach()).expand(self._extended_shape(sample_shape))
        return _ops.poisson(_standard_gamma(failures) * self.logits.detach().exp())

    def _log_prob(self, value: Tensor) -> Tensor:
        trials = self.total_count + value
        ways = trials.lgamma() - (value + 1).lgamma() - self.total_count.lgamma()
        return ways.masked_fill(trials == 0, 0) + self._log_outcomes(value, self.total_count)


class Poisson(ExponentialFamily):
    """The number of independent events that occur, `rate` on average."""

    arg_constraints = {"rate": constraints.nonnegative}
    support = constraints.nonnegative_integer
    rate: Tensor

    def __init__(self, rate: Tensor | float, validate_args: bool | None = None) -> None:
        self._init_with(validate_args, rate=rate)

    @property
    def mean(self) -> Tensor:
        return self.rate

    @property
    def mode(self) -> Tensor:
        return self.rate.floor()

    @property
    def variance(self) -> Tensor:
        return self.rate

    def sample(self, sample_shape: _Shape = ()) -> Tensor:
        return _ops.poisson(self.rate.detach().expand(self._extended_shape(sample_shape)))

    def _log_prob(self, value: Tensor) -> Tensor:
        return value.xlogy(self.rate) - self.rate - (value + 1).lgamma()

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return (self.rate.log(),)

    def _log_normalizer(self, x: Tensor) -> Tensor:
        return x.exp()


class Categorical(_WithChances):
    """A class number. `probs` or `logits` has the classes along its last axis, and need not be normalized."""

    arg_constraints = {"probs": constraints.simplex, "logits": constraints.real_vector}
    has_enumerate_support = True

    def __init__(
        self, probs: Tensor | None = None, logits: Tensor | None = None, validate_args: bool | None = None
    ) -> None:
        ((name, given),) = _one_of(probs, logits).items()
        if given.dim() < 1:
            raise ValueError(f"Categorical: `{name}` must have at least one dimension")
        vars(self)[name] = given.log_softmax(-1) if probs is None else given / given.sum(-1, True)
        self._num_events = given.shape[-1]
        super().__init__(given.shape[:-1], (), validate_args)

    @lazy_property
    def probs(self) -> Tensor:
        return logits_to_probs(self.logits)

    @lazy_property
    def logits(self) -> Tensor:
        return probs_to_logits(self.probs)

    @property
    def param_shape(self) -> Size:
        return Size((*self.batch_shape, self._num_events))

    @constraints.dependent_property(is_discrete=True, event_dim=0)
    def support(self) -> constraints.Constraint:
        return constraints.integer_interval(0, self._num_events - 1)

    @property
    def mean(self) -> Tensor:
        """Classes are not quantities, so this is NaN, and so is the variance."""
        return self._param.new_full(self.batch_shape, math.nan)

    variance = mean

    @property
    def mode(self) -> Tensor:
        return self.probs.argmax(-1)

    def sample(self, sample_shape: _Shape = ()) -> Tensor:
        draws = _ops.multinomial(self.probs.detach().reshape(-1, self._num_events), math.prod(sample_shape), True)
        return draws.t().reshape(self._extended_shape(sample_shape))

    def _log_prob(self, value: Tensor) -> Tensor:
        classes, logits = broadcast_all(value.long().unsqueeze(-1), self.logits)
        return logits.gather(-1, classes[..., :1]).squeeze(-1)

    def entropy(self) -> Tensor:
        return -(self.probs * self.logits.clamp(min=finfo(self.logits.dtype).min)).sum(-1)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._enumerated(_ops.arange(self._num_events, device=self.probs.device), expand)


class _ClassCounts(Distribution):
    arg_constraints = Categorical.arg_constraints

    def _count(self, classes: Categorical) -> None:
        self._categorical = classes
        self._init_unchecked(classes.batch_shape, [classes._num_events], classes)

    @property
    def _param(self) -> Tensor:
        return self._categorical._param

    @property
    def param_shape(self) -> Size:
        return self._categorical.param_shape

    def _new(self, *args: Any, **kwargs: Any) -> Tensor:
        return self._categorical._new(*args, **kwargs)

    @property
    def probs(self) -> Tensor:
        return self._categorical.probs

    @property
    def logits(self) -> Tensor:
        return self._categorical.logits

    def _one_hot(self, value: Tensor) -> Tensor:
        return F.one_hot(value, self.event_shape[0]).to(self.probs.dtype)


class OneHotCategorical(_ClassCounts):
    """`Categorical`, with each draw as a vector that has a single 1."""

    support = constraints.one_hot
    has_enumerate_support = True

    def __init__(
        self, probs: Tensor | None = None, logits: Tensor | None = None, validate_args: bool | None = None
    ) -> None:
        self._count(Categorical(probs, logits, validate_args))

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return self._one_hot(self._categorical.mode)

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: _Shape = ()) -> Tensor:
        return self._one_hot(self._categorical.sample(sample_shape))

    def _log_prob(self, value: Tensor) -> Tensor:
        return self._categorical._log_prob(value.argmax(-1))

    def entropy(self) -> Tensor:
        return self._categorical.entropy()

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._one_hot(self._categorical.enumerate_support(expand))


class OneHotCategoricalStraightThrough(OneHotCategorical):
    """Its samples have the gradient of the probabilities."""

    has_rsample = True

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        return self.sample(sample_shape) + (self.probs - self.probs.detach())


class Multinomial(_ClassCounts):
    """How often each category comes up in `total_count` independent draws."""

    def __init__(
        self,
        total_count: int = 1,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        if not isinstance(total_count, int):
            raise NotImplementedError(f"Multinomial: total_count must be one int, got {type(total_count).__name__}")
        self.total_count = total_count
        self._count(Categorical(probs, logits, validate_args))

    def entropy(self) -> Tensor:
        each_class = Binomial(self.total_count, self.probs, validate_args=False)
        counts = each_class.enumerate_support(False)
        mean_log_factorials = (each_class.log_prob(counts).exp() * (counts + 1).lgamma()).sum((0, -1))
        return self.total_count * self._categorical.entropy() - math.lgamma(self.total_count + 1) + mean_log_factorials

    @constraints.dependent_property(is_discrete=True, event_dim=1)
    def support(self) -> constraints.Constraint:
        return constraints.multinomial(self.total_count)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, sample_shape: _Shape = ()) -> Tensor:
        draws = self._categorical.sample((self.total_count, *sample_shape)).movedim(0, -1)
        return (
            draws.new_zeros(self._extended_shape(sample_shape))
            .scatter_add(-1, draws, _ops.ones_like(draws))
            .to(self.probs.dtype)
        )

    def _log_prob(self, value: Tensor) -> Tensor:
        terms = value * self.logits.where(value.ne(0), 0) - (value + 1).lgamma()
        return (value.sum(-1) + 1).lgamma() + terms.sum(-1)
