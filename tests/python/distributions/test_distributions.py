"""Densities, moments and divergences against the oracle, and samples against the moments."""

import contextlib

import numpy as np
import pytest
import torch
from side_by_side import agrees, fails_alike, values

import pullback


def make(lib, name, seed=0):
    """A batch of two."""
    d = lib.distributions
    real, positive, rows = values(lib, 2, seed=seed), values(lib, 2, seed=seed + 1).exp(), values(lib, 2, 3, seed=seed)
    matrix = rows.T @ rows + lib.eye(3, dtype=lib.float64)
    special = {
        "Uniform": lambda: d.Uniform(real - 3 - 9 * seed, real + 3 + 9 * seed),
        "Bernoulli": lambda: d.Bernoulli(logits=real),
        "Geometric": lambda: d.Geometric(real.sigmoid()),
        "Binomial": lambda: d.Binomial(11, real.sigmoid()),
        "NegativeBinomial": lambda: d.NegativeBinomial(positive + 2, logits=real),
        "InverseGamma": lambda: d.InverseGamma(positive + 12, positive),
        "Pareto": lambda: d.Pareto(positive, positive + 30),
        "Categorical": lambda: d.Categorical(logits=rows),
        "OneHotCategorical": lambda: d.OneHotCategorical(rows.exp()),
        "Multinomial": lambda: d.Multinomial(4, logits=rows),
        "Dirichlet": lambda: d.Dirichlet(rows.exp()),
        "StudentT": lambda: d.StudentT(positive + 6, real, positive),
        "LogNormal": lambda: d.LogNormal(real, positive / 4),
        "MultivariateNormal": lambda: d.MultivariateNormal(rows, matrix),
        "precision": lambda: d.MultivariateNormal(rows, precision_matrix=matrix),
        "Independent": lambda: d.Independent(d.Normal(rows, 2.0), 1),
        "MixtureSameFamily": lambda: d.MixtureSameFamily(d.Categorical(logits=rows), d.Normal(rows, 0.5)),
        "squashed": lambda: d.TransformedDistribution(
            d.Normal(real, 0.5), [d.TanhTransform(), d.AffineTransform(1.0, -2.0)]
        ),
    }
    if name in special:
        return special[name]()
    if name in ("Exponential", "Poisson", "Chi2", "HalfCauchy"):
        return getattr(d, name)(positive)
    return getattr(d, name)(real.exp() if name in ("Gamma", "Beta") else real, positive)


WITH_KL = """Normal LogNormal Laplace Uniform Exponential Gamma Beta Dirichlet Bernoulli Geometric
    Poisson Categorical OneHotCategorical MultivariateNormal precision Independent
    Gumbel Chi2 Binomial InverseGamma Pareto"""
NAMES = [*WITH_KL.split(), "StudentT", "Multinomial", "MixtureSameFamily", "NegativeBinomial"]


@pytest.mark.parametrize("name", [*NAMES, "Cauchy", "squashed"])
def test_densities_and_moments_follow_the_oracle(name):
    pullback.manual_seed(0)
    ours, theirs = (make(lib, name).expand((3, 2)) for lib in (pullback, torch))
    sample = ours.sample((2,))
    expected = theirs.sample((2,))
    assert (sample.shape, sample.is_floating_point()) == (expected.shape, expected.is_floating_point())
    same = torch.tensor(sample.numpy())
    np.testing.assert_allclose(ours.log_prob(sample).numpy(), theirs.log_prob(same).numpy(), rtol=1e-6)
    for query in (lambda d, _: d.mean, lambda d, _: d.variance, lambda d, _: d.entropy(), lambda d, x: d.cdf(x)):
        # The oracle's Multinomial loses what its entropy needs when it is expanded.
        with contextlib.suppress(NotImplementedError, *[AttributeError] * (name == "Multinomial")):
            np.testing.assert_allclose(query(ours, sample).numpy(), query(theirs, same).numpy(), 1e-6, 1e-12)


@pytest.mark.parametrize("name", [name for name in NAMES if name != "Categorical"])
def test_samples_have_the_stated_moments(name):
    pullback.manual_seed(0)
    distribution = make(pullback, name)
    standard = (distribution.sample((8000,)) - distribution.mean) / distribution.stddev
    assert standard.mean(0).abs().max() < 0.05 and (standard.var(0) - 1).abs().max() < 0.15


@pytest.mark.parametrize("name", [*WITH_KL.split(), "Cauchy", "HalfCauchy"])
def test_divergences_follow_the_oracle(name):
    agrees(lambda lib: lib.distributions.kl_divergence(make(lib, name), make(lib, name, seed=1)))


def test_the_divergence_of_weibulls_is_the_integral_that_defines_it():
    p, q = (pullback.distributions.Weibull(*pullback.tensor(pair).double()) for pair in ([1.5, 3.0], [2.0, 1.5]))
    x = pullback.linspace(1e-6, 8, 8001, dtype=pullback.float64)
    integral = pullback.trapezoid(p.log_prob(x).exp() * (p.log_prob(x) - q.log_prob(x)), x)
    assert pullback.distributions.kl_divergence(p, q).item() == pytest.approx(integral.item(), abs=1e-5)


def test_binomials_of_different_counts_diverge_as_in_the_oracle():
    def divergence(lib, *counts):
        return lib.distributions.kl_divergence(*(lib.distributions.Binomial(n, lib.tensor(0.3)) for n in counts))

    agrees(lambda lib: divergence(lib, 5, 4))
    fails_alike(lambda lib: divergence(lib, 4, 5), "total_count")


@pytest.mark.parametrize("name", ["NegativeBinomial", "InverseGamma", "Pareto", "Beta", "Dirichlet"])
def test_modes_follow_the_oracle(name):
    agrees(lambda lib: [make(lib, name, seed).mode for seed in range(6)])


def test_gamma_samples_carry_the_gradient_of_their_mean():
    pullback.manual_seed(0)
    concentration = pullback.tensor([0.3, 2.0, 50.0], requires_grad=True)
    pullback.distributions.Gamma(concentration, 2.0).rsample((5000,)).mean(0).sum().backward()
    assert concentration.grad.tolist() == pytest.approx([0.5] * 3, abs=0.03)


def test_masked_classes_keep_gradients_finite():
    logits = pullback.tensor([0.0, 1.0, -np.inf], requires_grad=True)
    policy = pullback.distributions.categorical.Categorical(logits=logits)
    (
        policy.entropy() + policy.log_prob(policy.sample()) + pullback.distributions.kl_divergence(policy, policy)
    ).backward()
    assert logits.grad.isfinite().all()


def test_invalid_parameters_and_values_are_refused():
    fails_alike(lambda lib: lib.distributions.Normal(0.0, -1.0), "parameter scale")
    fails_alike(lambda lib: lib.distributions.Categorical(logits=lib.tensor([np.nan, 0])), "parameter logits")
    fails_alike(lambda lib: lib.distributions.Bernoulli(0.5).log_prob(lib.tensor(0.5)), "the value")
    fails_alike(lambda lib: lib.distributions.MultivariateNormal(lib.zeros(2), -lib.eye(2)), "PositiveDefinite")


def test_arguments_are_validated_for_the_whole_batch_under_vmap():
    def per_sample_gradients(lib, scales):
        def log_density(scale):
            return lib.distributions.Normal(0.0, scale).log_prob(scale + 1).sum()

        return lib.vmap(lib.func.grad(log_density))(scales)

    agrees(lambda lib: per_sample_gradients(lib, values(lib, 4, 3).exp()))
    fails_alike(lambda lib: per_sample_gradients(lib, lib.tensor([[1.0], [-1.0]])), "parameter scale")


def test_a_wrapping_family_follows_the_default_for_validation(monkeypatch):
    d = pullback.distributions
    by_default, always = d.HalfNormal(1.0), d.HalfNormal(1.0, validate_args=True)
    monkeypatch.setattr(d.Distribution, "_validate_args", False)
    assert by_default.log_prob(pullback.tensor(-1.0)).isneginf()
    with pytest.raises(ValueError, match="the value"):
        always.log_prob(pullback.tensor(-1.0))


def test_entropy_counts_every_element_of_a_normal_that_presents_another_event_shape():
    def scenario(lib):
        class OfMatrices(lib.distributions.MultivariateNormal):
            event_shape = lib.Size((3, 2))

        return OfMatrices(values(lib, 6), values(lib, 6).exp().diag()).entropy()

    agrees(scenario)
