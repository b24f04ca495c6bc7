"""Ops whose vector loops are written apart from their formulas must give the formulas' bits."""

import itertools
import math
import operator

import numpy as np
import pytest
import torch

import pullback

EDGES = [0.0, -0.0, 1.0, -3.0, 0.1, 1e-30, 1e30, math.inf, -math.inf, math.nan]


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("operation", [operator.add, operator.sub, operator.mul, operator.truediv])
def test_arithmetic_on_every_half_is_rounded_once(operation, dtype):
    def results(lib):
        x = lib.arange(-(2**15), 2**15 - 3).to(lib.int16).view(getattr(lib, dtype))
        return [operation(x, other).float().numpy() for other in (x.roll(777), x.flip(0), x[50000], 0.375)]

    np.testing.assert_array_equal(results(pullback), results(torch))


@pytest.mark.parametrize("dtype", [pullback.complex64, pullback.complex128])
def test_a_complex_quotient_does_not_depend_on_its_position(dtype):
    numbers = pullback.tensor(list(itertools.starmap(complex, itertools.product(EDGES, EDGES))), dtype=dtype)
    for dividend in numbers[::7]:
        together = dividend.repeat(len(numbers)) / numbers
        alone = pullback.stack([dividend / each for each in numbers])
        np.testing.assert_array_equal(pullback.view_as_real(together).numpy(), pullback.view_as_real(alone).numpy())
