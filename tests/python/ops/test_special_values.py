"""Infinities, NaN, signed zeros and extreme magnitudes against PyTorch, and the accuracy of long sums."""

import itertools
import math

import numpy as np
import pytest
import torch

import pullback

from .oracle import TOLERANCES, assert_same, elements
from .rows import FLOATS, function_named

INF, NAN = math.inf, math.nan
SPECIAL = [0.0, -0.0, INF, -INF, NAN, 1.0, -1.0, 0.5, -0.5, 2.0, -2.5, 3.0, 100.0, -100.0, 1e-30, 1e30, -1e30]
UNARY = """
neg abs sign square reciprocal sqrt rsqrt exp expm1 log log1p log2 log10 sin cos tan asin acos atan sinh cosh erf floor
ceil trunc round tanh sigmoid relu silu leaky_relu softplus isnan isinf isfinite logical_not
"""
ARITHMETIC = "add sub mul div pow atan2 fmod remainder floor_divide eq ne lt le gt ge logical_and logical_xor isclose"
# Which of two equal zeros PyTorch returns from these depends on their place in the tensor.
UNSIGNED_ZERO = "maximum minimum clamp_min clamp_max"
ALONG_ROWS = "sum mean prod amax amin max min argmax argmin cumsum logsumexp softmax log_softmax var std all any"


def both(name, dtype, *columns, **options):
    for lib in (pullback, torch):
        tensors = [lib.tensor(column, dtype=lib.float64).to(getattr(lib, dtype)) for column in columns]
        results = function_named(lib, name)(*tensors, **options)
        yield results if isinstance(results, tuple) else (results,)


def assert_same_at(inputs, actual, expected, dtype, signed):
    ours, theirs = elements(actual[0]), elements(expected[0])
    same = np.isclose(ours, theirs, TOLERANCES[dtype], 1e-37, equal_nan=True)
    if signed:
        same &= (theirs != 0) | (np.signbit(ours) == np.signbit(theirs))
    assert not [(inputs[i], ours[i].item(), theirs[i].item()) for i in np.flatnonzero(~same)]


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", UNARY.split())
def test_unary_op_matches_pytorch(name, dtype):
    # The oracle works in float64, because some of its narrower approximations flush tiny results to zero.
    x = pullback.tensor(SPECIAL, dtype=getattr(pullback, dtype))
    expected = function_named(torch, name)(torch.tensor(elements(x))).to(getattr(torch, dtype))
    assert_same_at(SPECIAL, [function_named(pullback, name)(x).to(x.dtype)], [expected], dtype, signed=True)


@pytest.mark.parametrize("dtype", FLOATS[:2])
@pytest.mark.parametrize("name", ARITHMETIC.split() + UNSIGNED_ZERO.split())
def test_binary_op_matches_pytorch(name, dtype):
    pairs = list(itertools.product(SPECIAL[:-3], repeat=2))
    assert_same_at(pairs, *both(name, dtype, *zip(*pairs, strict=True)), dtype, signed=name in ARITHMETIC.split())


@pytest.mark.parametrize("name", [*UNARY.split()[:-4], "gelu", *ARITHMETIC.split()[:8], *UNSIGNED_ZERO.split()])
def test_gradient_at_the_edges_of_the_domain_matches_pytorch(name):
    points = list(
        itertools.product([0.0, 1.0, -1.0, 2.5, 800.0, -800.0], repeat=1 if name in [*UNARY.split(), "gelu"] else 2)
    )

    def gradients(lib):
        inputs = [lib.tensor(column, dtype=lib.float64, requires_grad=True) for column in zip(*points, strict=True)]
        return lib.autograd.grad(function_named(lib, name)(*inputs).sum(), inputs)

    for ours, theirs in zip(gradients(pullback), gradients(torch), strict=True):
        assert_same_at(points, [ours], [theirs], "float64", signed=False)


@pytest.mark.parametrize("name", [*ALONG_ROWS.split(), "sort", "norm"])
def test_op_along_rows_matches_pytorch(name):
    rows = list(itertools.product([INF, -INF, NAN, 0.0, 2.0], repeat=3))
    for i, row in enumerate(rows):
        assert_same(*both(name, "float32", rows[i : i + 1], dim=1), row)


@pytest.mark.parametrize("name", ["log2", "log10"])
@pytest.mark.parametrize("dtype", FLOATS[:2])
def test_logarithm_of_a_power_of_its_base_is_exact(name, dtype):
    exponents = range(-100, 100) if name == "log2" else range(11)
    powers = pullback.tensor([float(name[3:]) ** n for n in exponents], dtype=getattr(pullback, dtype))
    assert getattr(powers, name)().tolist() == list(exponents)


def test_integer_extremes_wrap_instead_of_trapping():
    lowest = pullback.tensor([-(2**63)])
    results = (-lowest, lowest.abs(), lowest // -1, lowest % -1, lowest - 1)
    assert [x.item() for x in results] == [-(2**63), -(2**63), -(2**63), 0, 2**63 - 1]


@pytest.fixture(scope="module")
def ten_million():
    return np.random.default_rng(0).random(10_000_000, dtype=np.float32)


@pytest.mark.parametrize(("shape", "axis"), [((-1,), 0), ((-1, 2), 0), ((2, -1), 1), ((-1, 40), 0)])
def test_float32_sums_of_ten_million_elements_stay_accurate(ten_million, shape, axis):
    array = ten_million.reshape(shape)
    x, exact = pullback.from_numpy(array), array.astype(np.float64)
    np.testing.assert_allclose(x.sum(axis).numpy(), exact.sum(axis), rtol=1e-6)
    np.testing.assert_allclose(x.mean(axis).numpy(), exact.mean(axis), rtol=1e-6)
    np.testing.assert_allclose(x.var(axis).numpy(), exact.var(axis, ddof=1), rtol=1e-6)
    np.testing.assert_allclose(x.cumsum(axis).select(axis, -1).numpy(), exact.sum(axis), rtol=1e-6)


def test_a_repeated_float32_term_does_not_drift():
    assert pullback.full((), 0.1).expand(10_000_000).sum().item() == pytest.approx(1e6, rel=1e-6)


@pytest.mark.parametrize("terms", [16, 17, 65])
def test_an_infinite_last_term_gives_an_infinite_bfloat16_product(terms):
    a = pullback.ones(256, terms + 3, dtype=pullback.bfloat16)[:, :terms]
    a[5, -1] = -INF
    product = a @ pullback.ones(terms, 128, dtype=pullback.bfloat16)
    assert product.tolist() == [[-INF if row == 5 else terms] * 128 for row in range(256)]
