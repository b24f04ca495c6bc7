"""Probability distributions: samples, densities and divergences.

A `Distribution` is a batch of distributions over events of one shape. `constraints` says which values are valid,
`transforms` maps one distribution to another, and `kl` has the divergences. All are written in ordinary ops, so
autograd and the compiler need no rules for them. The classes are grouped by family in private modules, and PyTorch's
module for each class is made at import. No other part of Pullback imports this package.
"""

import re
import sys
import types
from importlib.machinery import ModuleSpec

from .. import _pickled_names
from . import constraints, kl, transforms, utils
from ._composed import Independent, LogNormal, MixtureSameFamily, TransformedDistribution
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
from ._gamma import Beta, Chi2, Dirichlet, Exponential, Gamma, InverseGamma, StudentT
from ._location_scale import Cauchy, Gumbel, Laplace, Normal, Uniform
from ._multivariate_normal import MultivariateNormal
from ._positive import HalfCauchy, HalfNormal, Pareto, Weibull
from ._relaxed import RelaxedBernoulli, RelaxedOneHotCategorical
from .distribution import Distribution
from .kl import kl_divergence, register_kl
from .transforms import (
    AffineTransform,
    ComposeTransform,
    ExpTransform,
    SigmoidTransform,
    SoftplusTransform,
    TanhTransform,
    Transform,
)

__all__ = [
    "AffineTransform",
    "Bernoulli",
    "Beta",
    "Binomial",
    "Categorical",
    "Cauchy",
    "Chi2",
    "ComposeTransform",
    "Dirichlet",
    "Distribution",
    "ExpTransform",
    "Exponential",
    "Gamma",
    "Geometric",
    "Gumbel",
    "HalfCauchy",
    "HalfNormal",
    "Independent",
    "InverseGamma",
    "Laplace",
    "LogNormal",
    "MixtureSameFamily",
    "Multinomial",
    "MultivariateNormal",
    "NegativeBinomial",
    "Normal",
    "OneHotCategorical",
    "OneHotCategoricalStraightThrough",
    "Pareto",
    "Poisson",
    "RelaxedBernoulli",
    "RelaxedOneHotCategorical",
    "SigmoidTransform",
    "SoftplusTransform",
    "StudentT",
    "TanhTransform",
    "Transform",
    "TransformedDistribution",
    "Uniform",
    "Weibull",
    "constraints",
    "kl",
    "kl_divergence",
    "register_kl",
    "transforms",
    "utils",
]


def _add_import_paths() -> None:
    """PyTorch has a module for each distribution, as in `from torch.distributions.normal import Normal`."""
    irregular: dict[type, str] = {StudentT: "studentT", RelaxedOneHotCategorical: "relaxed_categorical"}
    for name in __all__:
        kind = globals()[name]
        if isinstance(kind, type) and Distribution in kind.__mro__[1:]:
            path = irregular.get(kind) or re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower()
            module = globals()[path] = types.ModuleType(f"{__name__}.{path}")
            vars(module).update({name: kind}, __spec__=ModuleSpec(module.__name__, None))
            sys.modules[module.__name__] = module


_add_import_paths()


_pickled_names.publish_exports(__name__)
