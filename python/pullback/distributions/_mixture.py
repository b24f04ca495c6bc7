"""Mixtures of distributions of one family."""

from .._functions.op_wrappers import broadcast_shapes
from .._tensor import Tensor
from . import constraints
from ._discrete import Categorical
from .distribution import Distribution, _Shape


class MixtureSameFamily(Distribution):
    """Draws one component from the last axis of the components' batch."""

    def __init__(
        self, mixture_distribution: Categorical, component_distribution: Distribution, validate_args: bool | None = None
    ) -> None:
        batch = component_distribution.batch_shape
        if not isinstance(mixture_distribution, Categorical) or batch[-1:] != (mixture_distribution._num_events,):
            raise ValueError(f"MixtureSameFamily: expected a Categorical over the last axis of {list(batch)}")
        try:
            whole = broadcast_shapes(mixture_distribution.batch_shape, batch[:-1])
        except RuntimeError as error:
            raise ValueError(
                f"MixtureSameFamily: the batches {list(mixture_distribution.batch_shape)} and {list(batch[:-1])} differ"
            ) from error
        self.mixture_distribution = mixture_distribution.expand(whole)
        self.component_distribution = (
            component_distribution if whole == batch[:-1] else component_distribution.expand(whole + batch[-1:])
        )
        self._axis = -1 - len(component_distribution.event_shape)
        super().__init__(whole, component_distribution.event_shape, validate_args)

    @constraints.dependent_property
    def support(self) -> constraints.Constraint:
        return constraints.MixtureSameFamilyConstraint(self.component_distribution.support)

    def _over_events(self, value: Tensor) -> Tensor:
        return value.reshape(*value.shape, *(1,) * len(self.event_shape))

    def _mixed(self, value: Tensor) -> Tensor:
        return (self._over_events(self.mixture_distribution.probs) * value).sum(self._axis)

    @property
    def mean(self) -> Tensor:
        return self._mixed(self.component_distribution.mean)

    @property
    def variance(self) -> Tensor:
        parts = self.component_distribution
        return self._mixed(parts.variance + (parts.mean - self.mean.unsqueeze(self._axis)).square())

    def sample(self, sample_shape: _Shape = ()) -> Tensor:
        chosen = self._over_events(self.mixture_distribution.sample(sample_shape)).expand(
            self._extended_shape(sample_shape)
        )
        return (
            self.component_distribution.sample(sample_shape)
            .gather(self._axis, chosen.unsqueeze(self._axis))
            .squeeze(self._axis)
        )

    def log_prob(self, value: Tensor) -> Tensor:
        parts = self.component_distribution.log_prob(value.unsqueeze(self._axis))
        return (parts + self.mixture_distribution.logits.log_softmax(-1)).logsumexp(-1)

    def cdf(self, value: Tensor) -> Tensor:
        return self._mixed(self.component_distribution.cdf(value.unsqueeze(self._axis)))

    def __repr__(self) -> str:
        return f"{type(self).__name__}(\n  {self.mixture_distribution},\n  {self.component_distribution})"
