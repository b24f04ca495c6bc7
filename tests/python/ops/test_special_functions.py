"""Special functions far from the table's samples, against identities, and the distributions that are built on them."""

import math

import numpy as np
import pytest
import torch

import pullback as pb

from .test_random import N, assert_distributed_as, assert_frequencies, seeded  # noqa: F401


def doubles(values, lib=pb):
    return lib.tensor(values, dtype=lib.float64)


def test_trigamma_has_its_closed_forms():
    expected = [math.pi**2 / 6, math.pi**2 / 2, math.pi**2 / 2 + 4]
    np.testing.assert_allclose(doubles([1, 0.5, -0.5]).polygamma(1).numpy(), expected, 1e-14)


def test_inverses_hold_in_the_tails_and_near_zero():
    p = doubles(np.logspace(-300, -0.01, 200))
    np.testing.assert_allclose(pb.special.log_ndtr(pb.special.ndtri(p)).numpy(), p.log().numpy(), 1e-13)
    np.testing.assert_allclose(p.erfinv().erf().numpy(), p.numpy(), 1e-14)


def test_float32_erfinv_is_accurate_up_to_its_poles():
    y = pb.cat([pb.linspace(-1, 1, 1001), 1 - pb.logspace(-7.3, -1, 200), pb.tensor([1e-30, 2])])
    np.testing.assert_allclose(y.erfinv().numpy(), y.double().erfinv().numpy(), 4e-7)


@pytest.mark.parametrize("name", ["igamma", "igammac"])
def test_incomplete_gamma_matches_pytorch_for_small_and_huge_shapes(name):
    a = np.logspace(-3, 9, 25)[:, None]
    x = np.abs(a + np.sqrt(a) * np.linspace(-4, 4, 9))
    ours, theirs = (getattr(lib, name)(doubles(a, lib), doubles(x, lib)).numpy() for lib in (pb, torch))
    np.testing.assert_allclose(ours, theirs, 1e-5)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_nextafter_crosses_zero_powers_of_two_and_infinity(dtype):
    def neighbours(lib):
        info = lib.finfo(getattr(lib, dtype))
        x = lib.tensor([0, 1, -2, info.tiny, info.max, -math.inf, math.nan], dtype=getattr(lib, dtype))
        once = x[:, None].nextafter(x)
        return lib.cat([once, once.nextafter(-once)]).double().numpy()

    np.testing.assert_array_equal(neighbours(pb), neighbours(torch))


def test_transformed_draws_follow_their_distributions():
    assert_distributed_as(pb.empty(N).exponential_(2), lambda x: -math.expm1(-2 * x))
    assert_distributed_as(pb.empty(N).cauchy_(1, 2), lambda x: 0.5 + math.atan((x - 1) / 2) / math.pi)
    assert_distributed_as(pb.empty(N).log_normal_(1, 2).log(), lambda x: math.erfc((1 - x) / math.sqrt(8)) / 2)
    assert_distributed_as(pb.normal(pb.ones(N), 2), lambda x: math.erfc((1 - x) / math.sqrt(8)) / 2)
    assert_frequencies(pb.empty(N).geometric_(0.5).clamp(max=3), [0, 0.5, 0.25, 0.25])
    assert_frequencies(pb.empty(N).random_(1, 3), [0, 0.5, 0.5])


@pytest.mark.parametrize("shape", [0.1, 1, 30])
def test_gamma_draws_follow_their_distribution_and_move_as_its_quantiles(shape):
    shapes = pb.full((N,), shape, dtype=pb.float64, requires_grad=True)
    draws = pb._standard_gamma(shapes)
    (slopes,) = pb.autograd.grad(draws.sum(), shapes)
    shapes, draws, step = shapes.detach(), draws.detach(), 1e-7
    assert_distributed_as(pb.igamma(shapes, draws), lambda x: x)
    assert pb.allclose(pb.igamma(shapes + step, draws + step * slopes), pb.igamma(shapes, draws), 0, 1e-11)


@pytest.mark.parametrize("rate", [0.5, 9.5, 10, 200])
def test_poisson_draws_follow_their_distribution(rate):
    low, high = (max(int(rate + side * 3 * math.sqrt(rate)), 0) for side in (-1, 1))
    at_most = pb.igammac(doubles(range(low + 1, high + 1)), doubles(rate)).numpy()
    draws = pb.poisson(pb.full((N,), float(rate)))
    assert_frequencies(draws.clamp(low, high) - low, np.diff([0, *at_most, 1]))
