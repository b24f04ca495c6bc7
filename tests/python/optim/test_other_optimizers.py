"""Muon, LBFGS, and the hooks of all optimizers."""

import copy

import numpy as np
import pytest
import torch
from side_by_side import agrees, seeded, values

import pullback


@pytest.mark.parametrize("shape", [(6, 3), (3, 6)])
@pytest.mark.parametrize("settings", [{}, {"nesterov": False, "adjust_lr_fn": "match_rms_adamw"}])
def test_muon_follows_the_oracle_as_closely_as_bfloat16_allows(shape, settings):
    def trained(lib):
        weight = values(lib, *shape).float().requires_grad_()
        optimizer = lib.optim.Muon([weight], lr=0.1, **settings)
        for step in range(3):
            weight.grad = values(lib, *shape, seed=step + 1).float()
            optimizer.step()
        return weight.detach().numpy()

    np.testing.assert_allclose(trained(pullback), trained(torch), atol=0.01)


def rosenbrock(lib, **settings):
    point = lib.tensor([-1.2, 1.0], dtype=lib.float64, requires_grad=True)
    optimizer = lib.optim.LBFGS([point], **settings)

    def closure():
        optimizer.zero_grad()
        loss = 100 * (point[1] - point[0] ** 2) ** 2 + (1 - point[0]) ** 2
        loss.backward()
        return loss

    return point, optimizer, closure


def test_lbfgs_takes_the_oracles_steps():
    def scenario(lib):
        point, optimizer, closure = rosenbrock(lib, lr=0.5, max_iter=4, history_size=3)
        return [optimizer.step(closure) for _ in range(3)], point

    agrees(scenario)


def test_lbfgs_with_a_line_search_finds_the_minimum_and_resumes_exactly():
    point, optimizer, closure = rosenbrock(pullback, line_search_fn="strong_wolfe", max_iter=10)
    optimizer.step(closure)
    twin, resumed, twin_closure = rosenbrock(pullback)
    twin.data.copy_(point.data)
    resumed.load_state_dict(optimizer.state_dict())
    for _ in range(5):
        optimizer.step(closure)
        resumed.step(twin_closure)
    assert point.tolist() == twin.tolist() == pytest.approx([1, 1], abs=1e-4)


def test_hooks_run_once_around_a_step_and_around_saving():
    def scenario(lib):
        class Custom(lib.optim.SGD):
            def step(self, note=None):
                events.append(note)

        events = []
        optimizer = Custom([values(lib, 2).requires_grad_()], lr=0.1)
        optimizer.register_step_pre_hook(lambda optimizer, args, kwargs: (args, {"note": "changed"}))
        handle = optimizer.register_step_post_hook(lambda *_: events.append("after"))
        optimizer.register_state_dict_post_hook(lambda optimizer, state: {**state, "extra": 1})
        optimizer.register_load_state_dict_pre_hook(lambda optimizer, state: events.append(state["extra"]))
        optimizer.step()
        handle.remove()
        optimizer.step()
        optimizer.load_state_dict(optimizer.state_dict())
        copy.deepcopy(optimizer).step("copy")
        return events

    agrees(scenario)


@pytest.mark.parametrize("decay", [None, 0.75])
def test_averaged_models_and_their_schedule(decay):
    def scenario(lib):
        swa, model = lib.optim.swa_utils, seeded(lib, lib.nn.Sequential(lib.nn.Linear(2, 3), lib.nn.BatchNorm1d(3)))
        averaged = swa.AveragedModel(model, multi_avg_fn=decay and swa.get_ema_multi_avg_fn(decay))
        optimizer = lib.optim.SGD(model.parameters(), lr=0.1)
        schedule = swa.SWALR(optimizer, 0.02, anneal_epochs=3)
        for step in range(5):
            model(values(lib, 4, 2, seed=step)).sin().sum().backward()
            optimizer.step()
            schedule.step()
            averaged.update_parameters(model)
        swa.update_bn(values(lib, 2, 4, 2), averaged)
        return averaged.state_dict()

    agrees(scenario)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("Rprop", {}),
        ("Rprop", {"etas": (0.3, 1.5), "step_sizes": (0.005, 0.02), "maximize": True}),
        ("ASGD", {}),
        ("ASGD", {"t0": 2, "lambd": 0.1, "weight_decay": 0.2, "maximize": True}),
    ],
)
def test_rprop_and_asgd_take_the_oracles_steps_across_a_resume(name, settings):
    def scenario(lib):
        weight = values(lib, 8).requires_grad_()
        optimizer = getattr(lib.optim, name)([weight], **settings)
        for step in range(6):
            weight.grad = values(lib, 8, seed=step + 1)
            optimizer.step()
            optimizer.load_state_dict(copy.deepcopy(optimizer.state_dict()))
        return weight, dict(sorted(optimizer.state[weight].items()))

    agrees(scenario)


@pytest.mark.parametrize("name", ["Adam", "AdamW", "Adagrad", "RMSprop", "NAdam", "RAdam", "Adamax", "Adadelta"])
def test_a_checkpoint_that_counts_steps_in_plain_numbers_resumes(name):
    def scenario(lib):
        weight = values(lib, 3).requires_grad_()
        weight.grad = values(lib, 3, seed=1)
        optimizer = getattr(lib.optim, name)([weight])
        optimizer.step()
        saved = optimizer.state_dict()
        saved["state"][0]["step"] = 7
        optimizer.load_state_dict(saved)
        optimizer.step()
        return weight, optimizer.state[weight]["step"]

    agrees(scenario)
