"""Half, relaxed and transformed distributions, and the protocol that subclasses use."""

import numpy as np
import pytest
import torch
from side_by_side import agrees, fails_alike, values

import pullback

POSITIVE = {"HalfNormal": 1, "HalfCauchy": 1, "Weibull": 2}


def made(lib, name):
    if name in POSITIVE:
        return getattr(lib.distributions, name)(*(values(lib, 3, seed=i).exp() for i in range(POSITIVE[name])))
    return getattr(lib.distributions, name)(lib.tensor([0.7], dtype=lib.float64), logits=values(lib, 3))


@pytest.mark.parametrize("name", [*POSITIVE, "RelaxedBernoulli", "RelaxedOneHotCategorical"])
def test_densities_are_the_oracles(name):
    def scenario(lib):
        d, x = made(lib, name), values(lib, 2, 3, seed=5).softmax(-1)
        wider = d.expand((2, *d.batch_shape))
        found = [d.log_prob(x), wider.log_prob(x), tuple(wider.rsample((4,)).shape)]
        return found + ([d.cdf(x), d.icdf(x), d.entropy(), d.mean, d.variance] if name in POSITIVE else [])

    agrees(scenario)


@pytest.mark.parametrize("name", [*POSITIVE, "RelaxedBernoulli", "RelaxedOneHotCategorical"])
def test_samples_are_distributed_as_the_oracles(name):
    def drawn(lib):
        lib.manual_seed(0)
        return made(lib, name).sample((4000,))[:, 0].numpy()

    levels = np.linspace(0.1, 0.9, 9)
    below = drawn(pullback)[:, None] < np.quantile(drawn(torch), levels)
    np.testing.assert_allclose(below.mean(0), levels, atol=0.04)


def squashed(lib, seed, scale=2.0):
    d = lib.distributions
    transforms = [d.TanhTransform().with_cache(), d.AffineTransform(0.0, scale).inv.inv]
    return d.TransformedDistribution(d.Normal(values(lib, 3, seed=seed), 1.0), transforms)


def test_equal_transforms_cancel_in_a_divergence():
    agrees(lambda lib: lib.distributions.kl_divergence(squashed(lib, 0), squashed(lib, 1)))
    fails_alike(lambda lib: lib.distributions.kl_divergence(squashed(lib, 0), squashed(lib, 1, 3.0)), "same transforms")


def test_a_subclass_expands_into_an_object_of_its_own():
    def scenario(lib):
        class Tagged(lib.distributions.Normal):
            def __init__(self, loc):
                self.tag = loc.sum()
                super().__init__(loc, 1.0)

            def expand(self, batch_shape, _instance=None):
                new = self._get_checked_instance(Tagged, _instance)
                new.tag = self.tag
                return super().expand(batch_shape, _instance=new)

        wider = Tagged(values(lib, 3)).expand((2, 3))
        return type(wider).__name__, wider.tag, wider.mean

    agrees(scenario)


@pytest.mark.parametrize("form", ["covariance_matrix", "precision_matrix", "scale_tril"])
def test_a_multivariate_normal_expands_whichever_matrix_it_was_given(form):
    def scenario(lib):
        d = lib.distributions.MultivariateNormal(values(lib, 2, 3), **{form: values(lib, 3).exp().diag()})
        wider = d.expand((4, 2))
        return wider.log_prob(values(lib, 3)), wider.covariance_matrix, wider.entropy(), wider.variance

    agrees(scenario)


@pytest.mark.parametrize(("name", "count"), [("Exponential", 1), ("Gamma", 2), ("HalfNormal", 1), ("Weibull", 2)])
def test_cdf_refuses_a_value_outside_the_support(name, count):
    fails_alike(lambda lib: getattr(lib.distributions, name)(*[1.0] * count).cdf(lib.tensor(-1.0)), "constraint")


def test_a_multinomial_refuses_more_counts_than_draws():
    fails_alike(lambda lib: lib.distributions.Multinomial(2, lib.ones(2)).log_prob(2 * lib.ones(2)), "constraint")


def test_an_inverse_transform_widens_the_batch():
    def scenario(lib):
        d = lib.distributions
        inverse = d.ComposeTransform([d.ExpTransform(), d.AffineTransform(lib.zeros(3), 1.0)]).inv
        return d.TransformedDistribution(d.Exponential(1.0), inverse).batch_shape

    agrees(scenario)
