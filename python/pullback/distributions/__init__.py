"""Probability distributions: samples, densities and divergences.

A `Distribution` is a batch of distributions over events of one shape. `constraints` says which values are valid,
`transforms` maps one distribution to another, `constraint_registry` finds a transform onto a constraint, and `kl` has
the divergences. All are written in ordinary ops, so autograd and the compiler need no rules for them. The classes are
grouped by family in private modules, and PyTorch's module for each class is made at import. No other part of Pullback
imports this package.
"""

import re
import sys
import types
from importlib.machinery import ModuleSpec
from typing import Any

from .. import _pickled_names
from . import _multivariate_normal, _relaxed, constraints, kl, transforms, utils
from ._bounded import ContinuousBernoulli, Kumaraswamy, VonMises
from ._discrete import (
    Bernoulli,
    Binomial,
    Categorical,
    Geometric,
    Multinomial,
    NegativeBinomial,
    OneHotCategorical,
    OneHotCategoricalStraightThrough,
    Poisson,
)
from ._gamma import Beta, Chi2, Dirichlet, Exponential, FisherSnedecor, Gamma, InverseGamma, StudentT
from ._location_scale import Cauchy, Gumbel, Laplace, Normal, Uniform
from ._matrices import LKJCholesky, Wishart
from ._mixture import MixtureSameFamily
from ._multivariate_normal import LowRankMultivariateNormal, MultivariateNormal
from ._positive import GeneralizedPareto, HalfCauchy, HalfNormal, LogisticNormal, LogNormal, Pareto, Weibull
from ._relaxed import RelaxedBernoulli, RelaxedOneHotCategorical
from ._transformed import Independent, TransformedDistribution
from .constraint_registry import biject_to, transform_to
from .distribution import Distribution
from .exp_family import ExponentialFamily
from .kl import kl_divergence, register_kl
from .transforms import *  # noqa: F403

__all__ = [
    "Bernoulli", "Beta", "Binomial", "Categorical", "Cauchy", "Chi2", "ContinuousBernoulli", "Dirichlet",
    "Distribution", "Exponential", "ExponentialFamily", "FisherSnedecor", "Gamma", "GeneralizedPareto", "Geometric",
    "Gumbel", "HalfCauchy", "HalfNormal", "Independent", "InverseGamma", "Kumaraswamy", "LKJCholesky", "Laplace",
    "LogNormal", "LogisticNormal", "LowRankMultivariateNormal", "MixtureSameFamily", "Multinomial",
    "MultivariateNormal", "NegativeBinomial", "Normal", "OneHotCategorical", "OneHotCategoricalStraightThrough",
    "Pareto", "Poisson", "RelaxedBernoulli", "RelaxedOneHotCategorical", "StudentT", "TransformedDistribution",
    "Uniform", "VonMises", "Weibull", "Wishart", "biject_to", "constraints", "kl", "kl_divergence", "register_kl",
    "transform_to", "transforms", "utils",
]  # fmt: skip
__all__ += transforms.__all__

_IRREGULAR_PATHS = {
    "FisherSnedecor": "fishersnedecor",
    "LKJCholesky": "lkj_cholesky",
    "LowRankMultivariateNormal": "lowrank_multivariate_normal",
    "OneHotCategoricalStraightThrough": "one_hot_categorical",
    "RelaxedOneHotCategorical": "relaxed_categorical",
    "StudentT": "studentT",
}
# What libraries import from those modules besides their classes.
_COMPANIONS: dict[str, list[Any]] = {
    "lowrank_multivariate_normal": [
        _multivariate_normal._batch_capacitance_tril,
        _multivariate_normal._batch_lowrank_logdet,
        _multivariate_normal._batch_lowrank_mahalanobis,
    ],
    "multivariate_normal": [
        _multivariate_normal._batch_mahalanobis,
        _multivariate_normal._batch_mv,
        _multivariate_normal._precision_to_scale_tril,
    ],
    "relaxed_bernoulli": [_relaxed.LogitRelaxedBernoulli],
    "relaxed_categorical": [_relaxed.ExpRelaxedCategorical],
}


def _add_import_paths() -> None:
    """PyTorch has a module for each distribution, as in `from torch.distributions.normal import Normal`."""
    for name in __all__:
        kind = globals()[name]
        if isinstance(kind, type) and issubclass(kind, Distribution) and kind not in (Distribution, ExponentialFamily):
            path = _IRREGULAR_PATHS.get(name) or re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()
            module = globals().setdefault(path, types.ModuleType(f"{__name__}.{path}"))
            vars(module).update({name: kind}, Distribution=Distribution, __spec__=ModuleSpec(module.__name__, None))
            for companion in _COMPANIONS.get(path, ()):
                vars(module)[companion.__name__] = companion
                _pickled_names.publish(module.__name__, companion)
            sys.modules[module.__name__] = module


_add_import_paths()


_pickled_names.publish_exports(__name__)
