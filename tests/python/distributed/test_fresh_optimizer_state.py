"""Asking for an optimizer's state before its first step shows its first values, and must not change the training."""

import pytest

import pullback as pb
from pullback.distributed.checkpoint.state_dict import get_optimizer_state_dict

DECAYING = {"weight_decay": 0.1}
SETTINGS = {
    **dict.fromkeys(("ASGD", "Adadelta", "AdamW", "Adamax", "NAdam", "RAdam"), DECAYING),
    "Adagrad": DECAYING | {"initial_accumulator_value": 0.5},
    "Adam": DECAYING | {"amsgrad": True},
    "RMSprop": DECAYING | {"momentum": 0.9, "centered": True},
    "Rprop": {},
    "SGD": DECAYING | {"momentum": 0.9},
}


def trained(name, asks_first):
    pb.manual_seed(0)
    model = pb.nn.Linear(3, 2)
    optimizer = getattr(pb.optim, name)(model.parameters(), lr=0.05, **SETTINGS[name])
    if asks_first:
        assert get_optimizer_state_dict(model, optimizer)["state"].keys() == {"weight", "bias"}
    for _ in range(3):
        optimizer.zero_grad()
        model(pb.ones(3)).square().sum().backward()
        optimizer.step()
    return model.weight


@pytest.mark.parametrize("name", SETTINGS)
def test_training_is_the_same_with_and_without_it(name):
    pb.testing.assert_close(trained(name, asks_first=True), trained(name, asks_first=False))


def test_a_custom_optimizer_is_not_made_to_step():
    class Custom(pb.optim.Optimizer):
        def step(self):
            raise AssertionError

    model = pb.nn.Linear(1, 1)
    assert get_optimizer_state_dict(model, Custom(model.parameters(), {"lr": 0.1}))["state"] == {}
