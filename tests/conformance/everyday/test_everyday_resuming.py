"""State that checkpoints, optimizers and loaders must keep."""

import copy
import math
import random

import numpy as np
import pytest
import torch
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.checkpoint.state_dict import (
    StateDictOptions,
    get_model_state_dict,
    get_optimizer_state_dict,
    set_model_state_dict,
    set_optimizer_state_dict,
)
from torch.optim import lr_scheduler
from torch.testing import assert_close
from torch.utils.data import DataLoader, IterableDataset, get_worker_info


@pytest.mark.parametrize("flat", [False, True])
@pytest.mark.beyond_pytorch("the flat form raises")
def test_rates_and_an_empty_group_survive_resuming(tmp_path, flat):
    model, options = nn.Linear(2, 1), StateDictOptions(flatten_optimizer_state_dict=flat)
    trained, fresh = (
        torch.optim.AdamW([{"params": model.parameters()}, {"params": []}], lr=rate) for rate in (0.5, 0.1)
    )
    dcp.save(get_optimizer_state_dict(model, trained, options=options), checkpoint_id=tmp_path)
    state = get_optimizer_state_dict(model, fresh, options=options)
    dcp.load(state, checkpoint_id=tmp_path)
    set_optimizer_state_dict(model, fresh, state, options=options)
    model(torch.ones(2)).backward()
    fresh.step()
    assert fresh.param_groups[0]["lr"] == 0.5


def test_object_whose_new_state_is_smaller_gets_its_containers_back(tmp_path):
    saved = {"loader": {"order": [3, 1, 2], "position": 7, "best": None}, "history": [0.5, 0.25], "seen": {1, 2}}
    dcp.save(saved, checkpoint_id=tmp_path)
    state = {"loader": {"order": [], "position": 0, "best": 1.0}, "history": [], "seen": set()}
    dcp.load(state, checkpoint_id=tmp_path)
    assert state == saved


@pytest.mark.parametrize(
    "name", ["MultiStepLR", "SequentialLR", "ReduceLROnPlateau", "OneCycleLR", "LambdaLR", "CyclicLR"]
)
def test_scheduler_resumes_from_a_distributed_checkpoint(tmp_path, name):
    def make():
        optimizer = torch.optim.SGD([nn.Parameter(torch.ones(1))], lr=1.0, momentum=0.9)
        return optimizer, {
            "MultiStepLR": lambda: lr_scheduler.MultiStepLR(optimizer, [2, 5]),
            "SequentialLR": lambda: lr_scheduler.SequentialLR(
                optimizer, [lr_scheduler.LinearLR(optimizer, 0.1), lr_scheduler.MultiStepLR(optimizer, [1, 3])], [2]
            ),
            "ReduceLROnPlateau": lambda: lr_scheduler.ReduceLROnPlateau(optimizer, patience=1),
            "OneCycleLR": lambda: lr_scheduler.OneCycleLR(optimizer, 1.0, 10),
            "LambdaLR": lambda: lr_scheduler.LambdaLR(optimizer, lambda step: 0.5**step),
            "CyclicLR": lambda: lr_scheduler.CyclicLR(optimizer, 0.1, 1.0, 2, mode="exp_range", gamma=0.9),
        }[name]()

    def advance(optimizer, scheduler, steps):
        for _ in range(steps):
            optimizer.step()
            scheduler.step(*([1.0] if name == "ReduceLROnPlateau" else []))
            yield optimizer.param_groups[0]["lr"]

    first, second = make(), make()
    list(advance(*first, 3))
    dcp.save({"scheduler": first[1]}, checkpoint_id=tmp_path)
    second[0].load_state_dict(first[0].state_dict())
    dcp.load({"scheduler": second[1]}, checkpoint_id=tmp_path)
    assert list(advance(*second, 4)) == list(advance(*first, 4))


@pytest.mark.beyond_pytorch("the two share their tensors")
def test_optimizer_loaded_from_a_live_one_has_its_own_state():
    weights = [nn.Parameter(torch.ones(2)) for _ in range(2)]
    first, second = (torch.optim.Adam([w]) for w in weights)
    for w in weights:
        w.grad = torch.ones(2)
    first.step()
    before = copy.deepcopy(first.state_dict()["state"])
    second.load_state_dict(first.state_dict())
    second.step()
    assert_close(first.state_dict()["state"], before)


@pytest.mark.parametrize("fused", [False, True])
def test_bfloat16_adam_resumes_past_step_256_with_a_transposed_weight(fused):
    w = nn.Parameter(torch.zeros(2, 3, dtype=torch.bfloat16).t())
    first, second = (torch.optim.AdamW([w], lr=0.0, fused=fused) for _ in range(2))
    w.grad = torch.arange(6.0).view(2, 3).t().bfloat16()
    for _ in range(257):
        first.step()
    second.load_state_dict(copy.deepcopy(first.state_dict()))
    second.step()
    assert second.state[w]["step"] == 258


def test_sequential_schedule_is_the_same_with_a_tensor_rate():
    def rates(rate):
        optimizer = torch.optim.SGD([nn.Parameter(torch.ones(1))], lr=rate)
        scheduler = lr_scheduler.SequentialLR(
            optimizer,
            [lr_scheduler.LinearLR(optimizer, 0.1, total_iters=2), lr_scheduler.CosineAnnealingLR(optimizer, 4)],
            [2],
        )
        return [(optimizer.step(), scheduler.step(), float(optimizer.param_groups[0]["lr"]))[2] for _ in range(5)]

    assert rates(torch.tensor(1.0)) == pytest.approx(
        [0.55, 1, *((1 + math.cos(math.pi * i / 4)) / 2 for i in (1, 2, 3))]
    )


def test_cosine_schedule_resumed_by_last_epoch_does_not_jump():
    optimizer = torch.optim.SGD([nn.Parameter(torch.ones(1))], lr=1.0)
    scheduler = lr_scheduler.CosineAnnealingLR(optimizer, 10)
    for _ in range(4):
        optimizer.step(), scheduler.step()
    lr_scheduler.CosineAnnealingLR(optimizer, 10, last_epoch=3)
    assert optimizer.param_groups[0]["lr"] == pytest.approx((1 + math.cos(0.4 * math.pi)) / 2)


def test_saved_views_of_other_dtypes_and_expanded_buffers_load_or_are_refused_when_saving(tmp_path):
    x = torch.randn(4)
    saved = {"ids": torch.arange(6)[1:].expand(2, -1), "x": x, "bits": x.view(torch.int16)[2:]}
    try:
        torch.save(saved, tmp_path / "state.pt")
    except RuntimeError:
        return
    assert_close(torch.load(tmp_path / "state.pt"), saved)


def test_setstate_sees_the_values_of_its_tensors(tmp_path):
    layer = nn.LSTM(2, 2)
    torch.save(layer, tmp_path / "layer.pt")
    x = torch.randn(3, 2)
    assert_close(torch.load(tmp_path / "layer.pt", weights_only=False)(x), layer(x))


@pytest.mark.beyond_pytorch("it truncates the file under the mapping")
def test_mapped_checkpoint_may_be_saved_over_itself(tmp_path):
    path, values = tmp_path / "state.pt", torch.randn(5000)
    torch.save({"w": values}, path)
    mapped = torch.load(path, mmap=True)
    torch.save({"extra": torch.ones(3000), **mapped}, path)
    assert_close((mapped["w"], torch.load(path)["w"]), (values, values))


def test_extra_state_of_a_module_goes_through_a_distributed_checkpoint(tmp_path):
    class Counting(nn.Linear):
        count = 0

        def get_extra_state(self):
            return {"count": self.count}

        def set_extra_state(self, state):
            self.count = state["count"]

    first, second = Counting(1, 1), Counting(1, 1)
    first.count = 5
    dcp.save(get_model_state_dict(first), checkpoint_id=tmp_path)
    state = get_model_state_dict(second)
    dcp.load(state, checkpoint_id=tmp_path)
    set_model_state_dict(second, state)
    assert second.count == 5


@pytest.mark.parametrize("persistent", [False, True])
def test_workers_keep_their_order_and_draw_new_numbers_after_an_abandoned_epoch(persistent):
    class Stream(IterableDataset):
        def __iter__(self):
            worker = get_worker_info().id
            return iter(
                [(10 * worker + i, np.random.rand(), random.random(), torch.rand(()).item()) for i in range(3 - worker)]
            )

    loader = DataLoader(Stream(), batch_size=None, num_workers=2, persistent_workers=persistent)
    next(iter(loader))
    epochs = [list(loader) for _ in range(2)]
    assert [[row[0] for row in epoch] for epoch in epochs] == [[0, 10, 1, 11, 2]] * 2
    assert all(len({row[column] for epoch in epochs for row in epoch}) == 10 for column in (1, 2, 3))
