"""Kullback-Leibler divergences in closed form."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

from .._tensor import Tensor
from . import _mixed_divergences
from ._bounded import ContinuousBernoulli
from ._discrete import Bernoulli, Binomial, Categorical, Geometric, OneHotCategorical, Poisson
from ._gamma import Beta, Dirichlet, Exponential, Gamma, _log_beta
from ._location_scale import Cauchy, Gumbel, Laplace, Normal, Uniform
from ._multivariate_normal import LowRankMultivariateNormal, MultivariateNormal
from ._multivariate_normal import _batch_trace_XXT as _batch_trace_XXT  # noqa: PLC0414 - libraries import it from here
from ._positive import Pareto, Weibull
from ._transform import _same
from ._transformed import Independent, TransformedDistribution
from .distribution import Distribution
from .exp_family import ExponentialFamily
from .utils import _sum_rightmost

__all__ = ["kl_divergence", "register_kl"]

_Rule = TypeVar("_Rule", bound=Callable[[Any, Any], Tensor])
_KL_REGISTRY: dict[tuple[type, type], Callable[[Any, Any], Tensor]] = dict(_mixed_divergences.RULES)


def register_kl(type_p: type, type_q: type) -> Callable[[_Rule], _Rule]:
    """A decorator that gives `kl_divergence` its formula for a pair of classes."""
    for kind in (type_p, type_q):
        if not isinstance(kind, type):
            raise TypeError(f"register_kl: expected a class of distributions, got {kind}")

    def register(rule: _Rule) -> _Rule:
        _KL_REGISTRY[type_p, type_q] = rule
        return rule

    return register


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """The mean of log p - log q under p, by the rule for the nearest base classes."""
    for first in type(p).__mro__:
        for second in type(q).__mro__:
            if (first, second) in _KL_REGISTRY:
                return _KL_REGISTRY[first, second](p, q)
    raise _no_rule(p, q)


def _no_rule(p: Distribution, q: Distribution) -> NotImplementedError:
    return NotImplementedError(
        f"No KL(p || q) is implemented for p type {type(p).__name__} and q type {type(q).__name__}"
    )


@register_kl(Normal, Normal)
def _normal(p: Normal, q: Normal) -> Tensor:
    ratio = p.scale / q.scale
    return (ratio.square() + q._standardized(p.loc).square() - 1) / 2 - ratio.log()


@register_kl(TransformedDistribution, TransformedDistribution)
def _transformed(p: TransformedDistribution, q: TransformedDistribution) -> Tensor:
    if not _same(p.transforms, q.transforms) or p.event_shape != q.event_shape:
        raise NotImplementedError("kl_divergence: both must have the same transforms and event shape")
    return kl_divergence(p.base_dist, q.base_dist)


@register_kl(ExponentialFamily, ExponentialFamily)
def _bregman(p: ExponentialFamily, q: ExponentialFamily) -> Tensor:
    """Within an exponential family, it is how far the log-normalizer at q lies above its tangent plane at p."""
    if getattr(type(p), "_log_normalizer", p) is not getattr(type(q), "_log_normalizer", q):
        raise _no_rule(p, q)
    return q._log_normalizer(*q._natural_params) - p._tangent_plane(q._natural_params)


@register_kl(ContinuousBernoulli, ContinuousBernoulli)
def _continuous_bernoulli(p: ContinuousBernoulli, q: ContinuousBernoulli) -> Tensor:
    return p._log_prob(p.mean) - q._log_prob(p.mean)


@register_kl(Cauchy, Cauchy)
def _cauchy(p: Cauchy, q: Cauchy) -> Tensor:
    return (((p.scale - q.scale).square() + (p.loc - q.loc).square()) / (4 * p.scale * q.scale)).log1p()


@register_kl(Gumbel, Gumbel)
def _gumbel(p: Gumbel, q: Gumbel) -> Tensor:
    tail = ((1 + p.scale / q.scale).lgamma() - q._standardized(p.loc)).exp()
    return q.scale.log() + q._standardized(p.mean) + tail - p.entropy()


@register_kl(Weibull, Weibull)
def _weibull(p: Weibull, q: Weibull) -> Tensor:
    """Minus the logarithm of a Weibull variable is a Gumbel one, and a bijection keeps a divergence."""
    return _gumbel(*(Gumbel(-each.scale.log(), each.concentration.reciprocal(), False) for each in (p, q)))


@register_kl(Pareto, Pareto)
def _pareto(p: Pareto, q: Pareto) -> Tensor:
    ratio = q.alpha / p.alpha
    return (q.alpha * (p.scale / q.scale).log() + ratio - ratio.log() - 1).masked_fill(p.scale < q.scale, math.inf)


@register_kl(Laplace, Laplace)
def _laplace(p: Laplace, q: Laplace) -> Tensor:
    ratio, gap = p.scale / q.scale, (p.loc - q.loc).abs()
    return ratio * (-gap / p.scale).exp() + gap / q.scale - ratio.log() - 1


@register_kl(Uniform, Uniform)
def _uniform(p: Uniform, q: Uniform) -> Tensor:
    return (q.entropy() - p.entropy()).masked_fill((q.low > p.low) | (q.high < p.high), math.inf)


@register_kl(Exponential, Exponential)
def _exponential(p: Exponential, q: Exponential) -> Tensor:
    ratio = q.rate / p.rate
    return ratio - ratio.log() - 1


@register_kl(Gamma, Gamma)
def _gamma(p: Gamma, q: Gamma) -> Tensor:
    a, b = p.concentration, q.concentration
    return (a - b) * a.digamma() - a.lgamma() + b.lgamma() + b * (p.rate / q.rate).log() + a * (q.rate / p.rate - 1)


@register_kl(Dirichlet, Dirichlet)
def _dirichlet(p: Dirichlet, q: Dirichlet) -> Tensor:
    gaps = (p.concentration - q.concentration) * p._mean_logs()
    return _log_beta(q.concentration) - _log_beta(p.concentration) + gaps.sum(-1)


@register_kl(Beta, Beta)
def _beta(p: Beta, q: Beta) -> Tensor:
    return _dirichlet(p._dirichlet, q._dirichlet)


@register_kl(Bernoulli, Bernoulli)
def _bernoulli(p: Bernoulli | Binomial, q: Bernoulli | Binomial) -> Tensor:
    """The divergence of one trial."""
    impossible = (q.probs.eq(0) & (p.probs > 0)) | (q.probs.eq(1) & (p.probs < 1))
    chances = p.probs, 1 - p.probs
    return (p._log_outcomes(*chances) - q._log_outcomes(*chances)).masked_fill(impossible, math.inf)


@register_kl(Binomial, Binomial)
def _binomial(p: Binomial, q: Binomial) -> Tensor:
    if (p.total_count < q.total_count).any():
        raise NotImplementedError("kl_divergence: there is no closed form where q has a greater total_count than p")
    divergence = p.total_count * _bernoulli(p, q).where(p.total_count > 0, 0)
    return divergence.masked_fill(p.total_count > q.total_count, math.inf)


@register_kl(Geometric, Geometric)
def _geometric(p: Geometric, q: Geometric) -> Tensor:
    return -p.entropy() - q._log_outcomes(1, p.mean)


@register_kl(Poisson, Poisson)
def _poisson(p: Poisson, q: Poisson) -> Tensor:
    return p.rate.xlogy(p.rate) - p.rate.xlogy(q.rate) + q.rate - p.rate


@register_kl(Categorical, Categorical)
def _categorical(p: Categorical, q: Categorical) -> Tensor:
    gaps = (p.logits - q.logits).where(p.probs > 0, 0)
    return (p.probs * gaps).masked_fill(q.probs.eq(0) & (p.probs > 0), math.inf).sum(-1)


@register_kl(OneHotCategorical, OneHotCategorical)
def _one_hot(p: OneHotCategorical, q: OneHotCategorical) -> Tensor:
    return _categorical(p._categorical, q._categorical)


_Gaussian = MultivariateNormal | LowRankMultivariateNormal


def _trace_of_ratio(p: _Gaussian, q: _Gaussian) -> Tensor:
    """The trace of q's precision times p's covariance. A low-rank matrix is never formed."""
    if isinstance(p, MultivariateNormal):
        return q._squared_size(p._unbroadcasted_scale_tril)
    return q._squared_size(p._unbroadcasted_cov_factor) + (q._precision_diagonal() * p._unbroadcasted_cov_diag).sum(-1)


@register_kl(MultivariateNormal, MultivariateNormal)
@register_kl(MultivariateNormal, LowRankMultivariateNormal)
@register_kl(LowRankMultivariateNormal, MultivariateNormal)
@register_kl(LowRankMultivariateNormal, LowRankMultivariateNormal)
def _multivariate_normal(p: _Gaussian, q: _Gaussian) -> Tensor:
    if p.event_shape != q.event_shape:
        raise ValueError(f"kl_divergence: the event shapes {list(p.event_shape)} and {list(q.event_shape)} differ")
    spread = _trace_of_ratio(p, q) + q._squared_distance(p.loc - q.loc) - p._event_shape[0]
    return spread / 2 + q._log_volume() - p._log_volume()


@register_kl(Independent, Independent)
def _independent(p: Independent, q: Independent) -> Tensor:
    if p.reinterpreted_batch_ndims != q.reinterpreted_batch_ndims:
        raise NotImplementedError("kl_divergence: both must reinterpret as many axes")
    return _sum_rightmost(kl_divergence(p.base_dist, q.base_dist), p.reinterpreted_batch_ndims)
