"""Distributions that regroup or transform the samples of another."""

from typing import Any

from .._tensor import Tensor
from ..autograd import no_grad
from . import constraints
from ._transform import _axes_gained
from .distribution import Distribution, _Shape
from .transforms import ComposeTransform, Transform
from .utils import _sum_rightmost, lazy_property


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
        shape = (*base_distribution.batch_shape, *base_distribution.event_shape)
        super().__init__(shape[:kept], shape[kept:], validate_args)

    @lazy_property
    def has_rsample(self) -> Any:
        return self.base_dist.has_rsample

    @property
    def has_enumerate_support(self) -> Any:
        return self.base_dist.has_enumerate_support and not self.reinterpreted_batch_ndims

    @constraints.dependent_property
    def support(self) -> Any:
        axes = self.reinterpreted_batch_ndims
        return constraints.independent(self.base_dist.support, axes) if axes else self.base_dist.support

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

    def enumerate_support(self, expand: bool = True) -> Tensor:
        if self.reinterpreted_batch_ndims:
            raise NotImplementedError("Independent cannot enumerate the combinations of several values")
        return self.base_dist.enumerate_support(expand)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base_dist}, {self.reinterpreted_batch_ndims})"


class TransformedDistribution(Distribution):
    """Another's samples, passed through invertible functions."""

    base_dist: Any
    transforms: Any

    def __init__(
        self,
        base_distribution: Distribution,
        transforms: Transform | list[Transform],
        validate_args: bool | None = None,
    ) -> None:
        self.transforms = [transforms] if isinstance(transforms, Transform) else transforms
        if not isinstance(self.transforms, list) or not all(isinstance(each, Transform) for each in self.transforms):
            raise ValueError(f"transforms must be a Transform or a list of them, got {transforms}")
        whole, base = self._whole, base_distribution
        given, needed = base.batch_shape + base.event_shape, whole.domain.event_dim
        if len(given) < needed:
            raise ValueError(
                f"the transforms need events of {needed} dimensions, but samples have the shape {list(given)}"
            )
        shape = whole.forward_shape(given)
        # The transforms' parameters may broadcast the base to a larger batch.
        if (widened := whole.inverse_shape(shape)) != given:
            base = base.expand(widened[: len(widened) - len(base.event_shape)])
        lacking = needed - len(base.event_shape)
        self.base_dist = Independent(base, lacking) if lacking > 0 else base
        batch_axes = len(shape) - len(self.base_dist.event_shape) - sum(map(_axes_gained, self.transforms))
        super().__init__(shape[:batch_axes], shape[batch_axes:], validate_args)

    @property
    def _whole(self) -> ComposeTransform:
        return ComposeTransform(self.transforms)

    @lazy_property
    def has_rsample(self) -> Any:
        return self.base_dist.has_rsample

    @constraints.dependent_property(is_discrete=False)
    def support(self) -> Any:
        if not self.transforms:
            return self.base_dist.support
        return constraints._with_event_dim(self.transforms[-1].codomain, len(self.event_shape))

    def sample(self, sample_shape: _Shape = ()) -> Tensor:
        with no_grad():
            return self._whole(self.base_dist.sample(sample_shape))

    def rsample(self, sample_shape: _Shape = ()) -> Tensor:
        return self._whole(self.base_dist.rsample(sample_shape))

    def _log_prob(self, value: Tensor) -> Tensor:
        """Each step is inverted once, and its log-determinant is taken right then, while its cache is fresh."""
        stretches, event_dim = [], len(self.event_shape)
        for transform in reversed(self.transforms):
            source = transform.inv(value)
            stretch = transform.log_abs_det_jacobian(source, value)
            stretches.append(_sum_rightmost(stretch, event_dim - transform.codomain.event_dim))
            value, event_dim = source, event_dim - _axes_gained(transform)
        result = _sum_rightmost(self.base_dist.log_prob(value), event_dim - len(self.base_dist.event_shape))
        for stretch in stretches:
            result = result - stretch
        return result

    def _in_base_order(self, share: Tensor) -> Tensor:
        """Turns a share of the distribution into its complement where the transforms decrease."""
        sign = self._whole.sign
        return (1 - sign) / 2 + sign * share

    def _cdf(self, value: Tensor) -> Tensor:
        return self._in_base_order(self.base_dist.cdf(self._whole.inv(value)))

    def icdf(self, value: Tensor) -> Tensor:
        return self._whole(self.base_dist.icdf(self._in_base_order(value)))


class _Derived(TransformedDistribution):
    """A family that is a transformed distribution, but keeps its own parameters and mostly has its own formulas.

    Its `transforms`, and its `base_dist` unless that holds the parameters, are made when they are asked for.
    """

    has_rsample = True

    def sample(self, sample_shape: _Shape = ()) -> Tensor:
        with no_grad():
            return self.rsample(sample_shape)
