"""The Concrete, or Gumbel-softmax, distributions: differentiable samples that near discrete ones as they cool."""

import math

from .._dtypes import Size
from .._tensor import Tensor
from ..nn import functional as F
from . import constraints
from ._discrete import Bernoulli, Categorical
from ._transformed import _Derived
from .distribution import Distribution, _Shape
from .transforms import ExpTransform, SigmoidTransform, Transform
from .utils import _positive, broadcast_all, clamp_probs, probs_to_logits


class _Relaxed(Distribution):
    has_rsample = True
    _hard: Bernoulli | Categorical
    _temperature: Tensor | float

    def _relax(self, hard: Bernoulli | Categorical, temperature: Tensor | float) -> None:
        self._temperature, self._hard = temperature, hard
        self._init_unchecked(hard.batch_shape, hard.param_shape[len(hard.batch_shape) :], hard)

    @property
    def temperature(self) -> Tensor:
        return broadcast_all(self._temperature, self.logits.new_zeros(()))[0]

    @property
    def probs(self) -> Tensor:
        return self._hard.probs

    @property
    def logits(self) -> Tensor:
        return self._hard.logits

    @property
    def param_shape(self) -> Size:
        return self._hard.param_shape

    def _wider(self, name: str, value: object, batch_shape: _Shape) -> object:
        return value if name == "_temperature" else super()._wider(name, value, batch_shape)


class LogitRelaxedBernoulli(_Relaxed):
    """The logit of a `RelaxedBernoulli` variable."""

    arg_constraints = Bernoulli.arg_constraints
    support = constraints.real

    def __init__(
        self,
        temperature: Tensor | float,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._relax(Bernoulli(probs, logits, validate_args), temperature)

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        noise = probs_to_logits(self._uniform(sample_shape, self.logits), is_binary=True)
        return (self.logits + noise) / self.temperature

    def _log_prob(self, value: Tensor) -> Tensor:
        noise = self.temperature * value - self.logits
        return F.logsigmoid(noise) + F.logsigmoid(-noise) + self.temperature.log()


class RelaxedBernoulli(_Relaxed, _Derived):
    """A differentiable stand-in for `Bernoulli`, which it nears as `temperature` falls."""

    arg_constraints = Bernoulli.arg_constraints
    support = constraints.unit_interval

    def __init__(
        self,
        temperature: Tensor | float,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._relax(Bernoulli(probs, logits, validate_args), temperature)

    @property
    def base_dist(self) -> Distribution:
        return LogitRelaxedBernoulli(self._temperature, logits=self.logits, validate_args=False)

    @property
    def transforms(self) -> list[Transform]:
        return [SigmoidTransform()]


class ExpRelaxedCategorical(_Relaxed):
    """The logarithm of a `RelaxedOneHotCategorical` variable."""

    arg_constraints = Categorical.arg_constraints
    support = constraints.real_vector

    def __init__(
        self,
        temperature: Tensor | float,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._relax(Categorical(probs, logits, validate_args), temperature)

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        waits = -clamp_probs(self._uniform(sample_shape, self.logits)).log()
        return ((self.logits - waits.log()) / self.temperature).log_softmax(-1)

    def _log_prob(self, value: Tensor) -> Tensor:
        classes = self.event_shape[0]
        shares = (self.logits - self.temperature * value).log_softmax(-1)
        return shares.sum(-1) + math.lgamma(classes) + (classes - 1) * self.temperature.log()


class RelaxedOneHotCategorical(_Relaxed, _Derived):
    """A differentiable stand-in for `OneHotCategorical`, which it nears as `temperature` falls."""

    arg_constraints = Categorical.arg_constraints
    support = constraints.simplex

    def __init__(
        self,
        temperature: Tensor | float,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._relax(Categorical(probs, logits, validate_args), temperature)

    @property
    def base_dist(self) -> Distribution:
        return ExpRelaxedCategorical(self._temperature, logits=self.logits, validate_args=False)

    @property
    def transforms(self) -> list[Transform]:
        return [ExpTransform()]

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        return _positive(super().rsample(sample_shape))
