"""Each optimizer's weights and state after several steps."""

import pytest
from side_by_side import agrees, fails_alike, seeded, values

import pullback

DENSE = [
    ("SGD", {}),
    ("SGD", {"momentum": 0.9, "dampening": 0.2, "maximize": True}),
    ("SGD", {"momentum": 0.9, "nesterov": True, "weight_decay": 0.1, "foreach": True}),
    ("Adam", {}),
    ("Adam", {"weight_decay": 0.1, "amsgrad": True, "betas": (0.5, 0.6), "eps": 0.01}),
    ("AdamW", {"fused": True}),
    ("AdamW", {"weight_decay": 0.3, "maximize": True}),
    ("Adagrad", {}),
    ("Adagrad", {"lr_decay": 0.3, "weight_decay": 0.1, "initial_accumulator_value": 0.5, "maximize": True}),
    ("RMSprop", {}),
    ("RMSprop", {"momentum": 0.5, "centered": True, "weight_decay": 0.1, "maximize": True}),
    ("Adadelta", {"rho": 0.8, "weight_decay": 0.1}),
    ("Adamax", {"weight_decay": 0.1, "maximize": True}),
    ("NAdam", {"weight_decay": 0.1, "decoupled_weight_decay": True}),
    ("RAdam", {"weight_decay": 0.1, "betas": (0.5, 0.9)}),
]
SPARSE = [
    ("SGD", {}),
    ("SGD", {"momentum": 0.9}),
    ("Adagrad", {"lr_decay": 0.3, "initial_accumulator_value": 0.5}),
    ("SparseAdam", {}),
    ("SparseAdam", {"betas": (0.5, 0.6), "eps": 0.01, "maximize": True}),
]


def dense_problem(lib):
    """A model, and its loss at each step. The last layer rests at odd steps, so step counts differ."""
    model = seeded(lib, lib.nn.Sequential(lib.nn.Linear(3, 4), lib.nn.Tanh(), lib.nn.Linear(4, 2)))
    return model, lambda step: model[: 3 - step % 2](values(lib, 5, 3, seed=step)).square().mean()


def sparse_problem(lib):
    """Rows repeat within a step and rest between steps, and one step sees only padding."""
    table = seeded(lib, lib.nn.Embedding(6, 2, padding_idx=0, sparse=True))
    rows = [[4, 1, 4], [2, 1], [0], [4, 5, 5], [1], [2, 4]]
    return table, lambda step: table(lib.tensor(rows[step])).sin().sum()


CASES = [(dense_problem, *case) for case in DENSE] + [(sparse_problem, *case) for case in SPARSE]


def train(optimizer, loss_at, steps):
    for step in steps:
        optimizer.zero_grad()
        loss_at(step).backward()
        optimizer.step()


@pytest.mark.filterwarnings("ignore:Sparse invariant checks")
@pytest.mark.parametrize(("problem", "name", "settings"), CASES)
def test_weights_state_and_settings_follow_the_oracle(problem, name, settings):
    def scenario(lib):
        model, loss_at = problem(lib)
        optimizer = getattr(lib.optim, name)(model.parameters(), lr=0.1, **settings)
        train(optimizer, loss_at, range(6))
        return model.state_dict(), optimizer.state_dict()

    agrees(scenario)


@pytest.mark.parametrize(("problem", "name", "settings"), CASES)
def test_a_resumed_optimizer_continues_exactly_and_shares_no_state(problem, name, settings):
    (model, loss_at), (twin, twin_loss_at) = problem(pullback), problem(pullback)
    optimizer = getattr(pullback.optim, name)(model.parameters(), lr=0.1, **settings)
    resumed = getattr(pullback.optim, name)(twin.parameters(), lr=99)
    train(optimizer, loss_at, range(3))
    twin.load_state_dict(model.state_dict())
    resumed.load_state_dict(optimizer.state_dict())
    train(optimizer, loss_at, range(3, 6))
    train(resumed, twin_loss_at, range(3, 6))
    assert [p.tolist() for p in twin.parameters()] == [p.tolist() for p in model.parameters()]


@pytest.mark.parametrize(
    ("problem", "name", "settings", "message"),
    [
        (sparse_problem, "Adam", {}, "SparseAdam"),
        (sparse_problem, "Adagrad", {"weight_decay": 0.1}, "weight_decay"),
        (dense_problem, "SparseAdam", {}, "dense gradients"),
    ],
)
def test_a_gradient_of_the_wrong_layout_is_refused(problem, name, settings, message):
    def scenario(lib):
        model, loss_at = problem(lib)
        train(getattr(lib.optim, name)(model.parameters(), **settings), loss_at, [0])

    fails_alike(scenario, message)
