"""Each of PyTorch's families and divergences, with its gradients, against the oracle."""

import importlib
import pickle
import pkgutil

import numpy as np
import pytest
import torch
from side_by_side import agrees, fails_alike, values

import pullback


@pytest.fixture(autouse=True)
def oracle_in_float64():
    """Some of the oracle's families compare their parameters with constants of the default dtype."""
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


def make(lib, name, seed=0, leaves=None):
    """A batch of two. `leaves` collects the tensors from which its parameters are computed."""
    d = lib.distributions
    real, other, rows = (values(lib, *shape, seed=seed + i) for i, shape in enumerate([(2,), (2,), (2, 3)]))
    if leaves is not None:
        leaves += [each.requires_grad_() for each in (real, other, rows)]
    positive, matrix = other.exp(), rows.T @ rows + lib.eye(3, dtype=lib.float64)
    arguments = {
        "Bernoulli Geometric ContinuousBernoulli": [real.sigmoid()],
        "Beta Gamma InverseGamma Kumaraswamy Weibull": [real.exp() + 1, positive + 2],
        "Binomial NegativeBinomial": [6, real.sigmoid()],
        "Categorical Dirichlet OneHotCategorical OneHotCategoricalStraightThrough": [rows.exp()],
        "Cauchy Gumbel Laplace LogNormal Normal VonMises": [real, positive],
        "Chi2 Exponential HalfCauchy HalfNormal Poisson": [positive],
        "FisherSnedecor": [positive + 3, real.exp() + 20],
        "GeneralizedPareto": [real, positive, rows[:, 0].tanh() / 5],
        "Independent": [d.Normal(rows, 2.0), 1],
        "LKJCholesky": [4, positive],
        "LogisticNormal": [rows, 0.5],
        "LowRankMultivariateNormal": [rows, rows.T.sin(), rows.exp()],
        "MixtureSameFamily": [d.Categorical(logits=rows), d.Normal(rows, 0.5)],
        "Multinomial": [4, rows.exp()],
        "MultivariateNormal": [rows, matrix],
        "Pareto": [real.sigmoid() / 10, positive + 3],
        "RelaxedBernoulli": [positive[0], real.sigmoid()],
        "RelaxedOneHotCategorical": [positive[0], rows.exp()],
        "StudentT": [positive + 6, real, positive],
        "TransformedDistribution": [d.Normal(rows, 0.5), d.CorrCholeskyTransform()],
        "Uniform": [real.sigmoid() / 4 + 0.1, other.sigmoid() / 4 + 0.5],
        "Wishart": [positive + 5, matrix],
    }
    return getattr(d, name)(*next(given for names, given in arguments.items() if name in names.split()))


FAMILIES = [
    name
    for name, kind in vars(torch.distributions).items()
    if isinstance(kind, type) and torch.distributions.Distribution in kind.__mro__[1:] and name != "ExponentialFamily"
]
PAIRS = [(p.__name__, q.__name__) for p, q in torch.distributions.kl._KL_REGISTRY if p.__name__ in FAMILIES]


def with_gradients(lib, result, leaves):
    finite = result[result.isfinite()]
    found = lib.autograd.grad(finite.sum(), leaves, allow_unused=True) if result.requires_grad else [None] * len(leaves)
    parts = [lib.zeros_like(leaf) if each is None else each for each, leaf in zip(found, leaves, strict=True)]
    return [each.detach().numpy() for each in (result, *(parts if finite.numel() == result.numel() else ()))]


def assert_close(ours, theirs, what):
    for actual, expected in zip(ours, theirs, strict=True):
        assert actual.shape == expected.shape, what
        np.testing.assert_allclose(actual, expected, 2e-6, 2e-6, err_msg=what)


@pytest.mark.parametrize("name", FAMILIES)
def test_every_quantity_of_a_family_and_its_gradient_follow_the_oracle(name):
    pullback.manual_seed(0)
    sample = make(pullback, name).expand((3, 2)).sample((2,)).numpy()
    queries = {
        "log_prob": lambda lib, d: d.log_prob(lib.tensor(sample)),
        "entropy": lambda lib, d: d.entropy(),
        "icdf": lambda lib, d: d.icdf(values(lib, 2).sigmoid()),
        "enumerate_support": lambda lib, d: d.enumerate_support(),
        **{each: lambda lib, d, each=each: getattr(d, each) for each in ("mean", "variance", "stddev", "mode")},
    }
    if name not in ("Gamma", "Chi2", "InverseGamma"):  # Their cdf has no derivative in the concentration.
        queries["cdf"] = lambda lib, d: d.cdf(lib.tensor(sample))
    if name == "Kumaraswamy":  # The oracle's is NaN where the density has a maximum.
        del queries["mode"]

    def answer(lib, query):
        leaves = []
        made = make(lib, name, 0, leaves)
        # The oracle's Multinomial loses what its entropy needs when it is expanded.
        return with_gradients(lib, query(lib, made if name == "Multinomial" else made.expand((3, 2))), leaves)

    for what, query in queries.items():
        try:
            expected = answer(torch, query)
        except NotImplementedError:
            continue
        assert_close(answer(pullback, query), expected, what)


@pytest.mark.parametrize("name", FAMILIES)
def test_a_family_describes_itself_as_the_oracle_does(name):
    def scenario(lib):
        d, kinds = make(lib, name), lib.distributions
        bases = [isinstance(d, each) for each in (kinds.ExponentialFamily, kinds.TransformedDistribution)]
        shapes = [tuple(each) for each in (d.batch_shape, d.event_shape, d.sample((1,)).shape)]
        support = type(d.support).__name__, d.support.event_dim, d.support.is_discrete
        constraints = {key: type(value).__name__ for key, value in sorted(d.arg_constraints.items())}
        return bases, shapes, support, constraints, d.has_rsample, d.has_enumerate_support

    agrees(scenario)
    original = make(pullback, name)
    sample = original.sample()
    assert pickle.loads(pickle.dumps(original)).log_prob(sample).equal(original.log_prob(sample))


NEW_SAMPLERS = "ContinuousBernoulli FisherSnedecor GeneralizedPareto Kumaraswamy LogisticNormal VonMises Wishart"


@pytest.mark.parametrize("name", [*NEW_SAMPLERS.split(), "LowRankMultivariateNormal"])
@pytest.mark.filterwarnings("ignore:Singular sample")
def test_samples_have_the_oracles_quantiles(name):
    def drawn(lib):
        lib.manual_seed(0)
        return make(lib, name).sample((5000,)).flatten(1).numpy()

    levels = np.linspace(0.1, 0.9, 5)
    shares = (drawn(pullback)[:, None] < np.quantile(drawn(torch), levels, axis=0)).mean(0)
    assert np.abs(shares - levels[:, None]).max() < 0.04


def test_lkj_correlations_have_their_known_variance():
    pullback.manual_seed(0)
    factors = pullback.distributions.LKJCholesky(4, 1.5).sample((20000,))
    correlations = pullback.distributions.utils.tril_matrix_to_vec(factors @ factors.mT, -1)
    # Each is a beta variable on (-1, 1) with both shapes equal to concentration - 1 + dim / 2.
    assert correlations.var(0).tolist() == pytest.approx([1 / 6] * 6, rel=0.04)


@pytest.mark.parametrize("concentration", [1e-30, 1e12])
def test_von_mises_samples_at_extreme_concentrations(concentration):
    pullback.manual_seed(0)
    spread = pullback.distributions.VonMises(0.0, concentration).sample((4000,)).double().std().item()
    assert spread == pytest.approx(min(np.pi / np.sqrt(3), concentration**-0.5), rel=0.05)


def test_the_mode_of_kumaraswamy_is_where_its_density_peaks():
    d, grid = make(pullback, "Kumaraswamy"), pullback.linspace(0.001, 0.999, 999, dtype=pullback.float64)
    assert d.mode.tolist() == pytest.approx(grid[d.log_prob(grid[:, None]).argmax(0)].tolist(), abs=1e-3)


@pytest.mark.parametrize("logit", [-30, -0.3, -0.2, 0, 1e-4, 0.26, 4])
def test_a_continuous_bernoulli_matches_its_integrals_near_and_far_from_uniform(logit):
    d = pullback.distributions.ContinuousBernoulli(logits=pullback.tensor(logit, dtype=pullback.float64))
    nodes, weights = (pullback.tensor(each) for each in np.polynomial.legendre.leggauss(60))
    x = (nodes + 1) / 2
    mass = d.log_prob(x).exp() * weights / 2
    found = [mass.sum(), (mass * x).sum(), (mass * (x - d.mean).square()).sum(), d.icdf(d.cdf(x[3]))]
    assert [each.item() for each in found] == pytest.approx([1, d.mean.item(), d.variance.item(), x[3].item()], 1e-10)


@pytest.mark.parametrize(("first", "second"), PAIRS)
def test_every_divergence_and_its_gradient_follow_the_oracle(first, second):
    def divergence(lib):
        leaves = []
        p, q = make(lib, first, 0, leaves), make(lib, second, 5, leaves)
        if first == second == "TransformedDistribution":  # The oracle's transforms equal only themselves.
            q = lib.distributions.TransformedDistribution(q.base_dist.base_dist, p.transforms)
        if (lib, first, second) == (torch, "LowRankMultivariateNormal", "MultivariateNormal"):  # It cannot broadcast.
            p = lib.distributions.MultivariateNormal(p.loc, p.covariance_matrix)
        return with_gradients(lib, lib.distributions.kl_divergence(p, q), leaves)

    assert_close(divergence(pullback), divergence(torch), "divergence")


@pytest.mark.parametrize("name", ["Bernoulli", "Beta", "Dirichlet", "Exponential", "Gamma", "Normal", "Wishart"])
def test_the_natural_parameters_give_the_closed_forms(name):
    def found(lib, generic):
        d, leaves = lib.distributions, []
        p, q = make(lib, name, 0, leaves), make(lib, name, 5, leaves)
        divergence = d.kl._KL_REGISTRY[d.ExponentialFamily, d.ExponentialFamily] if generic else d.kl_divergence
        if name in ("Beta", "Dirichlet"):  # Their carrier measure has a mean that depends on the parameters.
            return with_gradients(lib, divergence(p, q), leaves)
        return with_gradients(lib, d.ExponentialFamily.entropy(p) if generic else p.entropy(), leaves)

    assert_close(found(pullback, True), found(torch, False), name)


def test_families_without_a_common_rule_have_no_divergence():
    fails_alike(lambda lib: lib.distributions.kl_divergence(make(lib, "Gamma"), make(lib, "Poisson")), "No KL")


def test_each_of_pytorchs_modules_offers_its_names():
    for each in pkgutil.iter_modules(torch.distributions.__path__):
        ours, theirs = (importlib.import_module(f"{lib}.distributions.{each.name}") for lib in ("pullback", "torch"))
        assert [name for name in theirs.__all__ if not hasattr(ours, name)] == []
    assert set(torch.distributions.__all__) <= set(pullback.distributions.__all__)


def test_a_lazy_parameter_keeps_its_gradient_if_it_is_first_read_without_one():
    logits = pullback.zeros(2, requires_grad=True)
    d = pullback.distributions.Bernoulli(logits=logits)
    with pullback.no_grad():
        d.sample()
    d.mean.sum().backward()
    assert logits.grad.tolist() == [0.25, 0.25]


@pytest.mark.parametrize("batch", [(), (2,), (1, 2), (4, 1), (3, 4, 2)])
def test_a_multivariate_normal_broadcasts_its_matrices_against_its_values(batch):
    def scenario(lib):
        root = values(lib, *batch, 3, 3).tril(-1) + lib.eye(3).double()
        d = lib.distributions.MultivariateNormal(values(lib, 3), scale_tril=root)
        return d.log_prob(values(lib, 4, 2, 3)), d.log_prob(values(lib, 3))

    agrees(scenario)


@pytest.mark.parametrize("name", ["LowRankMultivariateNormal", "MultivariateNormal", "Wishart"])
def test_each_matrix_follows_from_the_given_one(name):
    forms = "covariance_matrix", "precision_matrix", "scale_tril"
    agrees(lambda lib: [getattr(make(lib, name).expand((3, 2)), form) for form in forms])
