"""First values for weights. The libraries draw different numbers, so distributions are compared."""

import numpy as np
import pytest
import torch
from side_by_side import agrees, fails_alike

import pullback

RANDOM = [
    ("uniform_", {"a": 1.0, "b": 3.0}),
    ("normal_", {"mean": 2.0, "std": 0.5}),
    ("xavier_uniform_", {"gain": 2.0}),
    ("xavier_normal_", {}),
    ("kaiming_uniform_", {"a": 5**0.5}),
    ("kaiming_normal_", {"mode": "fan_out", "nonlinearity": "tanh"}),
]


@pytest.mark.parametrize(("name", "settings"), RANDOM, ids=str)
def test_random_values_have_the_oracles_distribution(name, settings):
    def quantiles(lib):
        weight = lib.nn.Parameter(lib.empty(200, 50, 3, 3))
        assert getattr(lib.nn.init, name)(weight, generator=lib.Generator().manual_seed(0), **settings) is weight
        return np.quantile(weight.detach().numpy(), [0.02, 0.2, 0.8, 0.98])

    np.testing.assert_allclose(quantiles(pullback), quantiles(torch), rtol=0.03)


@pytest.mark.parametrize(("name", "args"), [("zeros_", ()), ("ones_", ()), ("constant_", (2.5,)), ("eye_", ())])
def test_fixed_values(name, args):
    agrees(lambda lib: getattr(lib.nn.init, name)(lib.nn.Parameter(lib.empty(2, 3)), *args))


@pytest.mark.parametrize(
    "nonlinearity", ["linear", "conv_transpose2d", "sigmoid", "tanh", "relu", "leaky_relu", "selu"]
)
def test_gains(nonlinearity):
    agrees(lambda lib: lib.nn.init.calculate_gain(nonlinearity))


def test_bad_arguments_are_refused():
    fails_alike(lambda lib: lib.nn.init.calculate_gain("swish"), "swish")
    fails_alike(lambda lib: lib.nn.init.xavier_normal_(lib.empty(3)), "two or more axes")
    fails_alike(lambda lib: lib.nn.init.kaiming_normal_(lib.empty(3, 3), mode="both"), "both")


@pytest.mark.parametrize("side", [1, -1])
@pytest.mark.parametrize("near", [1, 9, 50])
def test_a_truncated_normal_crowds_the_nearer_bound_of_a_tail(side, near):
    a, b = sorted((side * near, side * (near + 10)))
    generator = pullback.Generator().manual_seed(0)
    draws = pullback.nn.init.trunc_normal_(pullback.empty(2000), 0, 1, a, b, generator)
    # The mean of a normal's tail beyond z lies between z and z + 1 / z.
    assert near <= side * draws.mean() <= near + 1.1 / near
