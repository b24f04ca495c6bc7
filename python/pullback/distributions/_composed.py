"""Distributions that are made from others."""

from .._tensor import Tensor
from . import constraints
from ._discrete import Categorical
from ._location_scale import Normal
from .distribution import Distribution, _Shape
from .transforms import ComposeTransform, ExpTransform, Transform
from .utils import _sum_rightmost


class Independent(Distribution):
    """Counts the last axes of another's batch as part of its event."""

    def __init__(
        self, base_distribution: Distribution, reinterpreted_batch_ndims: int, validate_args: bool | None = None
    ) -> None:
        kept = len(base_distribution.batch_shape) - reinterpreted_batch_ndims
        if kept < 0:
            raise ValueError(
                f"Independent: {base_distribution.batch_shape} has fewer than {reinterpreted_batch_ndims} axes"
            )
        self.base_dist = base_distribution
        self.reinterpreted_batch_ndims = reinterpreted_batch_ndims
        self.has_rsample = base_distribution.has_rsample
        shape = base_distribution._extended_shape()
        super().__init__(shape[:kept], shape[kept:], validate_args)

    @property
    def support(self) -> constraints.Constraint:
        return constraints.independent(self.base_dist.support, self.reinterpreted_batch_ndims)

    @property
    def mean(self) -> Tensor:
        return self.base_dist.mean

    @property
    def mode(self) -> Tensor:
        return self.base_dist.mode

    @property
    def variance(self) -> Tensor:
        return self.base_dist.variance

    def sample(self, sample_shape: _Shape = ()) -> Tensor:
        return self.base_dist.sample(sample_shape)

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        return self.base_dist.rsample(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return _sum_rightmost(self.base_dist.log_prob(value), self.reinterpreted_batch_ndims)

    def entropy(self) -> Tensor:
        return _sum_rightmost(self.base_dist.entropy(), self.reinterpreted_batch_ndims)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base_dist}, {self.reinterpreted_batch_ndims})"


class MixtureSameFamily(Distribution):
    """Draws one component from the last axis of the components' batch."""

    def __init__(
        self, mixture_distribution: Categorical, component_distribution: Distribution, validate_args: bool | None = None
    ) -> None:
        batch = component_distribution.batch_shape
        if not isinstance(mixture_distribution, Categorical) or batch[-1:] != (mixture_distribution._num_events,):
            raise ValueError(f"MixtureSameFamily: expected a Categorical over the last axis of {list(batch)}")
        self.mixture_distribution = mixture_distribution.expand(batch[:-1])
        self.component_distribution = component_distribution
        self._axis = -1 - len(component_distribution.event_shape)
        super().__init__(batch[:-1], component_distribution.event_shape, validate_args)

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


class TransformedDistribution(Distribution):
    """Another's samples, passed through invertible functions that keep their shape."""

    def __init__(
        self,
        base_distribution: Distribution,
        transforms: Transform | list[Transform],
        validate_args: bool | None = None,
    ) -> None:
        self.transforms = [transforms] if isinstance(transforms, Transform) else transforms
        self._whole = ComposeTransform(self.transforms)
        shape = self._whole.forward_shape(base_distribution._extended_shape())
        self.base_dist = (
            base_distribution.expand(shape[: len(shape) - len(base_distribution.event_shape)])
            if shape != base_distribution._extended_shape()
            else base_distribution
        )
        if (lacking := self._whole.event_dim - len(self.base_dist.event_shape)) > 0:
            self.base_dist = Independent(self.base_dist, lacking)
        self.has_rsample = base_distribution.has_rsample
        super().__init__(self.base_dist.batch_shape, self.base_dist.event_shape, validate_args)

    @property
    def support(self) -> constraints.Constraint:
        return self._whole.codomain if self.transforms else self.base_dist.support

    def sample(self, sample_shape: _Shape = ()) -> Tensor:
        return self._whole(self.base_dist.sample(sample_shape)).detach()

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        return self._whole(self.base_dist.rsample(sample_shape))

    def _log_prob(self, value: Tensor) -> Tensor:
        source = self._whole.inv(value)
        stretch = self._whole.log_abs_det_jacobian(source, value)
        return self.base_dist.log_prob(source) - _sum_rightmost(stretch, len(self.event_shape) - self._whole.event_dim)

    def cdf(self, value: Tensor) -> Tensor:
        return 0.5 + self._whole.sign * (self.base_dist.cdf(self._whole.inv(value)) - 0.5)

    def icdf(self, value: Tensor) -> Tensor:
        return self._whole(self.base_dist.icdf(0.5 + self._whole.sign * (value - 0.5)))


class LogNormal(TransformedDistribution):
    """The exponential of a normal variable with this `loc` and `scale`."""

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
