"""Kullback-Leibler divergences between distributions of different families.

Each is the cross-entropy of p and q less the entropy of p. The cross-entropy depends only on q's family and a few means
under p, so there is one rule for each q, and one formula for each of those means.
"""

import math
from collections.abc import Callable
from typing import Any

from .._C import ops as _ops
from .._tensor import Tensor
from . import constraints
from ._bounded import ContinuousBernoulli
from ._discrete import Bernoulli, Binomial, Poisson
from ._gamma import Beta, Exponential, Gamma, _log_beta
from ._location_scale import Gumbel, Laplace, Normal, Uniform
from ._positive import Pareto
from .utils import euler_constant

_Rule = Callable[[Any, Any], Tensor]
RULES: dict[tuple[type, type], _Rule] = {}


def _range_of(distribution: Any) -> tuple[Any, Any]:
    support = constraints.unit_interval if isinstance(distribution, Bernoulli) else distribution.support
    return getattr(support, "lower_bound", -math.inf), getattr(support, "upper_bound", math.inf)


def _cross_entropy(type_q: type, *types_p: type) -> Callable[[_Rule], _Rule]:
    """Adds the divergences that follow from a cross-entropy. They are infinite where p reaches beyond q's support."""

    def add(cross_entropy: _Rule) -> _Rule:
        def divergence(p: Any, q: Any) -> Tensor:
            (low, high), (least, most) = _range_of(p), _range_of(q)
            finite = cross_entropy(p, q) - p.entropy()
            return finite.masked_fill(finite.new_zeros(()).bool() | (low < least) | (high > most), math.inf)

        RULES.update({(type_p, type_q): divergence for type_p in types_p})
        return cross_entropy

    return add


def _mean_log_between(low: Tensor, high: Tensor) -> Tensor:
    return (high.xlogy(high) - low.xlogy(low)) / (high - low) - 1


def _mean_log(p: Any) -> Tensor:
    if isinstance(p, Beta):
        return p._dirichlet._mean_logs()[..., 0]
    if isinstance(p, Exponential):
        return -euler_constant - p.rate.log()
    if isinstance(p, Pareto):
        return p.scale.log() + p.alpha.reciprocal()
    return _mean_log_between(p.low, p.high)


def _log_laplace_transform(p: Any, rate: Tensor) -> Tensor:
    """The logarithm of the mean of `exp(-rate * x)`."""
    if isinstance(p, Normal):
        return (rate * p.scale).square() / 2 - rate * p.loc
    if isinstance(p, Uniform):
        span = rate * (p.high - p.low)
        return (-(-span).expm1() / span).log() - rate * p.low
    return -getattr(p, "concentration", 1) * (rate / p.rate).log1p()


@_cross_entropy(Normal, Beta, ContinuousBernoulli, Exponential, Gamma, Gumbel, Laplace, Pareto, Uniform)
def _to_normal(p: Any, q: Normal) -> Tensor:
    return p.variance / (2 * q.variance) - q._log_prob(p.mean)


@_cross_entropy(Exponential, Beta, ContinuousBernoulli, Gamma, Pareto, Uniform)
@_cross_entropy(ContinuousBernoulli, Beta, Uniform)
def _to_linear_log_density(p: Any, q: Exponential | ContinuousBernoulli) -> Tensor:
    return -q._log_prob(p.mean)


@_cross_entropy(Gamma, Beta, Exponential, Pareto, Uniform)
def _to_gamma(p: Any, q: Gamma) -> Tensor:
    return q._log_normalizer(*q._natural_params) - (q.concentration - 1) * _mean_log(p) + q.rate * p.mean


@_cross_entropy(Gumbel, Exponential, Gamma, Normal, Uniform)
def _to_gumbel(p: Any, q: Gumbel) -> Tensor:
    tail = (q.loc / q.scale + _log_laplace_transform(p, q.scale.reciprocal())).exp()
    return q.scale.log() + q._standardized(p.mean) + tail


@_cross_entropy(Uniform, Beta, ContinuousBernoulli)
def _to_uniform(_: Any, q: Uniform) -> Tensor:
    return q.entropy()


@_cross_entropy(Beta, Uniform)
def _to_beta(p: Uniform, q: Beta) -> Tensor:
    powers = (q.concentration1 - 1) * _mean_log(p) + (q.concentration0 - 1) * _mean_log_between(1 - p.high, 1 - p.low)
    return _log_beta(q._dirichlet.concentration) - powers


@_cross_entropy(Pareto, Uniform)
def _to_pareto(p: Uniform, q: Pareto) -> Tensor:
    return (q.alpha + 1) * _mean_log(p) - q.alpha.log() - q.alpha * q.scale.log()


@_cross_entropy(Laplace, Normal)
def _to_laplace(p: Normal, q: Laplace) -> Tensor:
    z = p._standardized(q.loc) / math.sqrt(2)
    distance = math.sqrt(2) * p.scale * ((-z.square()).exp() / math.sqrt(math.pi) + z * z.erf())
    return (2 * q.scale).log() + distance / q.scale


@_cross_entropy(Poisson, Bernoulli)
def _to_poisson(p: Bernoulli, q: Poisson) -> Tensor:
    return q.rate - p.probs.xlogy(q.rate)


def _infinite(p: Any, q: Any) -> Tensor:
    """For a p whose support always reaches beyond q's."""
    ours, theirs = (getattr(each, next(iter(each.arg_constraints))) for each in (p, q))
    return _ops.full_like(ours + theirs, math.inf)


_BOUNDED = Beta, ContinuousBernoulli, Uniform
for _types_p, _types_q in (
    ((Gumbel, Laplace, Normal), (*_BOUNDED, Exponential, Gamma, Pareto)),
    ((Exponential, Gamma, Pareto), _BOUNDED),
    ((Beta, ContinuousBernoulli, Exponential, Gamma), (Pareto,)),
    ((Poisson,), (Bernoulli, Binomial)),
):
    RULES.update({(_p, _q): _infinite for _p in _types_p for _q in _types_q})
