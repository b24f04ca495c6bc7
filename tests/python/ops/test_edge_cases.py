"""Calls that the sample table cannot hold, because their values, layouts or mixed dtypes are the point."""

import math

import pytest
import torch

import pullback

from .oracle import assert_same

INF = math.inf


def assert_like_pytorch(compute):
    assert_same(compute(pullback), compute(torch))


def image(lib):
    return lib.arange(48.0).view(1, 3, 4, 4).sin()


@pytest.mark.parametrize(("name", "args"), [("elu", (2.0,)), ("celu", (0.5,)), ("celu", (-2.0,)), ("selu", ())])
def test_exponential_units_have_pytorchs_derivatives_at_zero_and_far_above(name, args):
    def derivatives(lib):
        x = lib.tensor([-1.0, 0, 1, 200], requires_grad=True)
        (first,) = lib.autograd.grad(getattr(lib.nn.functional, name)(x, *args).sum(), x, create_graph=True)
        return first, lib.autograd.grad(first.sum(), x)[0][:3]

    assert_like_pytorch(derivatives)


@pytest.mark.parametrize("values", [[1, -1], [0.5, 2.0], [2**32, 2**32], [0, 0]])
def test_reduction_to_bool_takes_the_truth_of_each_element(values):
    assert_like_pytorch(lambda lib: [f(lib.tensor(values), dtype=lib.bool) for f in (lib.sum, lib.prod)])


def test_addmm_gives_an_ignored_input_a_gradient_of_zeros():
    def gradients(lib):
        ignored, a = lib.full((2, 2), math.nan, requires_grad=True), lib.ones(2, 2, requires_grad=True)
        result = lib.addmm(ignored, a, a, beta=0, alpha=3)
        return result, *lib.autograd.grad(result.sum(), (ignored, a))

    assert_like_pytorch(gradients)


def test_ldexp_undoes_frexp_at_both_ends_of_float64():
    x = pullback.tensor([1.7e308, -5e-324, 0.0], dtype=pullback.float64)
    assert pullback.ldexp(*x.frexp()).tolist() == x.tolist()
    assert x[1:].ldexp(pullback.tensor(1100)).tolist() == [-(2.0**26), 0]


@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
def test_grid_sample_outside_the_image_ignores_its_first_element(mode):
    def sampled(lib):
        x = image(lib)
        x[..., 0, 0] = INF
        grid = lib.tensor([[[[5.0, 5], [1, 1], [1, -1.2]]]])
        return [lib.nn.functional.grid_sample(x, grid, mode, align_corners=False)]

    assert_like_pytorch(sampled)


@pytest.mark.parametrize("order", [INF, -INF])
def test_lp_pool_of_infinite_order_takes_the_extreme_magnitude(order):
    def pooled(lib):
        x, f = image(lib), lib.nn.functional
        return f.lp_pool1d(x[0], order, 2), f.lp_pool2d(x, order, 3, 2, True), f.lp_pool3d(x, order, 2)

    assert_like_pytorch(pooled)


def test_convolution_takes_a_stride_beyond_int32():
    assert_like_pytorch(lambda lib: [lib.conv2d(image(lib), image(lib)[..., :2, :2], stride=2**31 + 1)])


def test_cross_entropy_promotes_to_the_dtype_of_its_probabilities():

    assert pullback.nn.functional.cross_entropy(pullback.zeros(2).half(), pullback.ones(2)).dtype == pullback.float32


@pytest.mark.parametrize(("name", "args"), [("rand_like", ()), ("randn_like", ()), ("randint_like", (5,))])
def test_random_tensor_keeps_the_layout_of_its_model(name, args):
    model = image(pullback).contiguous(memory_format=pullback.channels_last)
    assert getattr(pullback, name)(model, *args).stride() == model.stride()


def test_ldexp_spans_all_of_float64():
    x, exponents = [0.0, INF, 5e-324, 5e-324, 1e308], [3000, -3000, 2097, 3000, -2090]
    result = pullback.ldexp(pullback.tensor(x, dtype=pullback.float64), pullback.tensor(exponents))
    assert result.tolist() == [0, INF, 2.0**1023, INF, math.ldexp(1e308, -2090)]


def test_rand_like_draws_a_batch_for_a_transposed_model():
    model = pullback.zeros(2, 3).t()
    drawn = pullback.vmap(lambda x: x + pullback.rand_like(model), randomness="different")(pullback.zeros(4))
    assert drawn.shape == (4, 3, 2) and len(drawn.unique()) == 24


def test_requires_grad_may_be_none():
    assert_like_pytorch(lambda lib: lib.zeros(2, requires_grad=None))
