"""Adafactor's steps and state, against the oracle."""

import pytest
from side_by_side import agrees, fails_alike, values

import pullback

SETTINGS = [{}, {"lr": 0.9, "d": 2, "beta2_decay": -0.3, "weight_decay": 0.1, "maximize": True}, {"eps": (0.8, 3.0)}]


@pytest.mark.parametrize("settings", SETTINGS)
def test_steps_and_state_follow_the_oracle_across_a_checkpoint(settings):
    def scenario(lib):
        weights = [values(lib, *shape).requires_grad_() for shape in [(), (3,), (3, 4), (2, 3, 4)]]
        optimizer = lib.optim.Adafactor(weights, **settings)
        for step in range(4):
            for weight in weights:
                weight.grad = values(lib, *weight.shape, seed=step + 1) * step
            optimizer.step()
            state, optimizer = optimizer.state_dict(), lib.optim.Adafactor(weights)
            optimizer.load_state_dict(state)
        return weights, optimizer.state_dict()

    agrees(scenario)


def test_the_moments_of_a_half_precision_weight_are_float32():
    weight = pullback.ones(2, 3, dtype=pullback.float16, requires_grad=True)
    weight.grad = pullback.full_like(weight, 1000)  # Its square overflows float16.
    optimizer = pullback.optim.Adafactor([weight], lr=0.25)
    optimizer.step()
    assert weight.eq(0.75).all() and optimizer.state[weight]["row_var"].dtype is pullback.float32


@pytest.mark.parametrize("settings", [{"lr": -1}, {"beta2_decay": 0.5}, {"d": 0.5}, {"eps": (-1, 1)}])
def test_bad_settings_are_refused(settings):
    fails_alike(lambda lib: lib.optim.Adafactor([lib.ones(1)], **settings), next(iter(settings)))
