"""The Concrete, or Gumbel-softmax, distributions: differentiable samples that near discrete ones as they cool."""

import math

from .._tensor import Tensor
from ..nn import functional as F
from . import constraints
from ._discrete import Bernoulli, Categorical
from .distribution import Distribution, _Shape
from .utils import _positive, broadcast_all, clamp_probs, probs_to_logits


class _Relaxed(Distribution):
    has_rsample = True
    _hard: Bernoulli | Categorical
    _temperature: Tensor | float

    @property
    def temperature(self) -> Tensor:
        return broadcast_all(self._temperature, self.logits.new_zeros(()))[0]

    @property
    def probs(self) -> Tensor:
        return self._hard.probs

    @property
    def logits(self) -> Tensor:
        return self._hard.logits

    def _wider(self, name: str, value: object, batch_shape: _Shape) -> object:
        return value if name == "_temperature" else super()._wider(name, value, batch_shape)


class RelaxedBernoulli(_Relaxed):
    """A differentiable stand-in for `Bernoulli`, which it nears as `temperature` falls."""

    support = constraints.unit_interval

    def __init__(
        self,
        temperature: Tensor | float,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._temperature, self._hard = temperature, Bernoulli(probs, logits, validate_args)
        super().__init__(self._hard.batch_shape, (), validate_args)

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        noise = probs_to_logits(self._uniform(sample_shape, self.logits), is_binary=True)
        return clamp_probs(((self.logits + noise) / self.temperature).sigmoid())

    def _log_prob(self, value: Tensor) -> Tensor:
        inside = clamp_probs(value)
        noise = self.temperature * inside.logit() - self.logits
        return F.logsigmoid(noise) + F.logsigmoid(-noise) + (self.temperature / (inside * (1 - inside))).log()


class RelaxedOneHotCategorical(_Relaxed):
    """A differentiable stand-in for `OneHotCategorical`, which it nears as `temperature` falls."""

    support = constraints.simplex

    def __init__(
        self,
        temperature: Tensor | float,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._temperature, self._hard = temperature, Categorical(probs, logits, validate_args)
        super().__init__(self._hard.batch_shape, self._hard.param_shape[-1:], validate_args)

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        waits = -clamp_probs(self._uniform(sample_shape, self.logits)).log()
        return _positive(((self.logits - waits.log()) / self.temperature).softmax(-1))

    def _log_prob(self, value: Tensor) -> Tensor:
        classes, logs = self.event_shape[0], value.log()
        shares = (self.logits - self.temperature * logs).log_softmax(-1)
        return (shares - logs).sum(-1) + math.lgamma(classes) + (classes - 1) * self.temperature.log()
