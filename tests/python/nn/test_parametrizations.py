"""Weights that are computed from other tensors."""

import copy

import numpy as np
import pytest
from side_by_side import agrees, seeded, values

import pullback
from pullback import nn


@pytest.mark.filterwarnings("ignore::FutureWarning")
@pytest.mark.parametrize("dim", [0, 1, None])
@pytest.mark.parametrize("hooked", [True, False])
def test_weight_norm_trains_and_can_be_removed(hooked, dim):
    def scenario(lib):
        utils = lib.nn.utils
        layer = (utils if hooked else utils.parametrizations).weight_norm(seeded(lib, lib.nn.Conv1d(2, 3, 2)), dim=dim)
        layer(values(lib, 2, 4)).square().sum().backward()
        lib.optim.SGD(layer.parameters(), lr=0.01).step()
        state = copy.deepcopy(layer.state_dict())
        (utils.remove_weight_norm if hooked else utils.parametrize.remove_parametrizations)(layer, "weight")
        return state, layer.state_dict(), type(layer).__name__

    agrees(scenario)


@pytest.mark.parametrize("normalize", [nn.utils.spectral_norm, nn.utils.parametrizations.spectral_norm])
def test_spectral_norm_converges_to_one_and_allows_two_calls_before_backward(normalize):
    layer, x = normalize(seeded(pullback, nn.Linear(3, 4)), n_power_iterations=30), values(pullback, 3)
    (layer(x) * layer(x)).sum().backward()
    assert np.linalg.norm(layer.weight.detach().numpy(), 2) == pytest.approx(1, abs=1e-3)


def test_parametrizations_chain_invert_cache_and_copy():
    def scenario(lib):
        class Scaled(lib.nn.Module):
            def forward(self, x):
                return 2 * x

            def right_inverse(self, y):
                return y / 2

        parametrize, layer = lib.nn.utils.parametrize, seeded(lib, lib.nn.Linear(2, 2))
        weight = layer.weight
        for name in ("weight", "weight", "bias"):
            parametrize.register_parametrization(layer, name, Scaled())
        layer.weight = values(lib, 2, 2)
        with parametrize.cached():
            cached = layer.weight is layer.weight
        state, output = copy.deepcopy(layer.state_dict()), copy.deepcopy(layer)(values(lib, 2))
        parametrize.remove_parametrizations(layer, "weight", leave_parametrized=False)
        return cached, state, output, layer.weight is weight, layer.state_dict(), parametrize.is_parametrized(layer)

    agrees(scenario)
