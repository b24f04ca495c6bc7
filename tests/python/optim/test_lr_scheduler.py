"""Each schedule against PyTorch's, from the start and resumed."""

import pickle

import numpy as np
import pytest
import torch
from side_by_side import fails_alike

import pullback

STEPS = 20
METRICS = [5, 4, 4, 4.1, 3.99, 4, 4, 3, 3, 3, 3, 3, 3, 6, 6, 6, 6, 6, 2, 2]

SINGLE = {
    "lambda": lambda s, o, **k: s.LambdaLR(o, [lambda epoch: 1 / (1 + epoch), lambda epoch: 0.9**epoch], **k),
    "multiplicative": lambda s, o, **k: s.MultiplicativeLR(o, lambda epoch: 1 - 0.01 * epoch, **k),
    "step": lambda s, o, **k: s.StepLR(o, 3, 0.5, **k),
    "multi-step": lambda s, o, **k: s.MultiStepLR(o, [0, 6, 6, 11], 0.5, **k),
    "constant": lambda s, o, **k: s.ConstantLR(o, 0.25, 6, **k),
    "linear": lambda s, o, **k: s.LinearLR(o, 0.1, 0.8, 9, **k),
    "linear to zero": lambda s, o, **k: s.LinearLR(o, 1.0, 0.0, 9, **k),
    "exponential": lambda s, o, **k: s.ExponentialLR(o, 0.9, **k),
    "polynomial": lambda s, o, **k: s.PolynomialLR(o, 12, 2.0, **k),
    "cosine": lambda s, o, **k: s.CosineAnnealingLR(o, 5, 0.01, **k),
    "restarts": lambda s, o, **k: s.CosineAnnealingWarmRestarts(o, 3, 2, 0.01, **k),
    "one cycle": lambda s, o, **k: s.OneCycleLR(o, [1.0, 2.0], STEPS, **k),
    "three phases": lambda s, o, **k: s.OneCycleLR(o, 1.0, None, 4, 5, 0.25, "linear", three_phase=True, **k),
    "cyclic": lambda s, o, **k: s.CyclicLR(o, 0.1, [1.0, 2.0], 3, 4, **k),
    "halving cycles": lambda s, o, **k: s.CyclicLR(o, 0.1, 1.0, 2, mode="triangular2", cycle_momentum=False, **k),
    "shrinking cycles": lambda s, o, **k: s.CyclicLR(o, 0.1, 1.0, 2, mode="exp_range", gamma=0.9, **k),
    "scaled cycles": lambda s, o, **k: s.CyclicLR(o, 0.1, 1.0, 2, scale_fn=lambda cycle: 1 / cycle, **k),
}
SCHEDULES = SINGLE | {
    "sequential": lambda s, o: s.SequentialLR(
        o, [s.LinearLR(o, 0.1, total_iters=4), s.CosineAnnealingLR(o, 8), s.ConstantLR(o, 0.5, 3)], [4, 10]
    ),
    "chained": lambda s, o: s.ChainedScheduler([s.ConstantLR(o), s.ExponentialLR(o, 0.9), s.CosineAnnealingLR(o, 7)]),
    "plateau": lambda s, o: s.ReduceLROnPlateau(o, factor=0.5, patience=1, threshold=0.01, cooldown=2, min_lr=0.03),
    "plateau of a score": lambda s, o: s.ReduceLROnPlateau(o, "max", patience=2, threshold=0.5, threshold_mode="abs"),
}
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def two_groups(lib, kind="SGD"):
    first, second = (lib.zeros(1, requires_grad=True) for _ in range(2))
    return getattr(lib.optim, kind)([{"params": [first]}, {"params": [second], "lr": 0.4}], lr=0.1)


def started(lib, name, kind="SGD"):
    return SCHEDULES[name](lib.optim.lr_scheduler, two_groups(lib, kind))


def follow(scheduler, steps):
    """The rates and momenta before each step."""
    history = []
    for step in steps:
        groups = scheduler.optimizer.param_groups
        momenta = [group["betas"][0] if "betas" in group else group["momentum"] for group in groups]
        history.append([*scheduler.get_last_lr(), *(group["lr"] for group in groups), *momenta])
        scheduler.step(*[METRICS[step]] * (type(scheduler).__name__ == "ReduceLROnPlateau"))
    return history


def assert_alike(scenario):
    np.testing.assert_allclose(scenario(pullback), scenario(torch), rtol=1e-10, atol=1e-14)


@pytest.mark.parametrize("kind", ["SGD", "Adam"])
@pytest.mark.parametrize("name", SCHEDULES)
def test_a_schedule_follows_the_oracle(name, kind):
    assert_alike(lambda lib: follow(started(lib, name, kind), range(STEPS)))


@pytest.mark.parametrize("name", SCHEDULES)
def test_saved_state_resumes_exactly(name):
    original, resumed = started(pullback, name), started(pullback, name)
    follow(original, range(7))
    resumed.load_state_dict(pickle.loads(pickle.dumps(original.state_dict())))
    resumed.optimizer.load_state_dict(original.optimizer.state_dict())
    assert follow(resumed, range(7, STEPS)) == follow(original, range(7, STEPS))


@pytest.mark.parametrize("name", [name for name in SINGLE if name != "restarts"])
def test_last_epoch_resumes_as_in_the_oracle(name):
    def scenario(lib):
        original = started(lib, name)
        follow(original, range(6))
        return follow(SINGLE[name](lib.optim.lr_scheduler, original.optimizer, last_epoch=5), range(8))

    assert_alike(scenario)


@pytest.mark.parametrize("name", SINGLE)
def test_a_jump_lands_where_the_oracle_does(name):
    def scenario(lib):
        scheduler = started(lib, name)
        scheduler.step(10.5 if name == "restarts" else 10)
        return follow(scheduler, range(4))

    assert_alike(scenario)


def test_warm_restarts_resume_from_last_epoch_as_if_uninterrupted():
    original = started(pullback, "restarts")
    follow(original, range(6))
    resumed = SINGLE["restarts"](pullback.optim.lr_scheduler, original.optimizer, last_epoch=5)
    assert follow(resumed, range(8)) == follow(started(pullback, "restarts"), range(14))[6:]


def test_nested_sequences_keep_their_milestones():
    s, o = pullback.optim.lr_scheduler, two_groups(pullback)
    inner = s.SequentialLR(o, [s.ConstantLR(o, 0.5), s.ExponentialLR(o, 0.1)], [2])
    outer = s.SequentialLR(o, [inner, s.ChainedScheduler([s.ConstantLR(o, 0.2), s.ExponentialLR(o, 0.5)])], [4])
    assert [rates[0] for rates in follow(outer, range(6))] == pytest.approx([0.05, 0.05, 0.1, 0.01, 0.02, 0.01])


def test_a_rate_held_in_a_tensor_changes_in_place():
    rate = pullback.tensor(1.0)
    pullback.optim.lr_scheduler.StepLR(pullback.optim.SGD([pullback.zeros(1)], rate), 1, 0.5).step()
    assert rate.item() == 0.5


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda s, o: s.StepLR(o, 1, last_epoch=3), "initial_lr"),
        (lambda s, o: s.StepLR(object(), 1), "Optimizer"),
        (lambda s, o: s.LambdaLR(o, [abs]), "2 parameter groups"),
        (lambda s, o: s.LinearLR(o, 0), "start_factor"),
        (lambda s, o: s.OneCycleLR(o, 1.0), "total_steps"),
        (lambda s, o: follow(s.OneCycleLR(o, 1.0, 5), range(6)), "stepped 6 times"),
        (lambda s, o: s.SequentialLR(o, [s.StepLR(o, 1)], [2]), "milestones"),
        (lambda s, o: s.ChainedScheduler([s.ReduceLROnPlateau(o)]), "metric"),
    ],
)
def test_misuse_fails_as_in_the_oracle(make, message):
    fails_alike(lambda lib: make(lib.optim.lr_scheduler, two_groups(lib)), message)
