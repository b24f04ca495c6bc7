"""Distributions whose log-density is linear in their natural parameters, up to a normalizer."""

from collections.abc import Sequence
from typing import Any

from .. import autograd
from .._C import is_grad_enabled
from .._tensor import Tensor
from .distribution import Distribution
from .utils import _sum_rightmost


class ExponentialFamily(Distribution):
    """A subclass that defines the three members below gets its entropy, and its divergences within the family.

    Both come from the gradient of the log-normalizer, which is the mean of the sufficient statistics.
    """

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        raise self._lacks("_natural_params")

    @property
    def _mean_carrier_measure(self) -> Any:
        raise self._lacks("_mean_carrier_measure")

    _log_normalizer: Any  # A method, which takes the natural parameters.

    def _tangent_plane(self, at: Sequence[Tensor | float]) -> Tensor:
        """The log-normalizer's linear approximation around this distribution, at other natural parameters."""
        own = self._natural_params
        tracked = is_grad_enabled() and any(each.requires_grad for each in own)
        with autograd.enable_grad():
            # Each must be a separate variable, even if one was computed from another.
            variables = [each.clone() if each.requires_grad else each.detach().requires_grad_() for each in own]
            height: Tensor = self._log_normalizer(*variables)
            slopes = autograd.grad(height.sum(), variables, create_graph=tracked)
        result = height if tracked else height.detach()
        for slope, start, end in zip(slopes, own, at, strict=True):
            result = result + _sum_rightmost(slope * (end - start), start.dim() - len(self.batch_shape))
        return result

    def entropy(self) -> Tensor:
        return self._tangent_plane([0.0] * len(self._natural_params)) - self._mean_carrier_measure
