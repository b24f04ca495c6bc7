"""Data parallelism with sparse gradients, uneven inputs and sharded optimizer state."""

import copy

import pytest
import torch
import torch.distributed.checkpoint as dcp
import torch.nn.functional as F
from dtensor_support import MLP, close, rank, same_params, twins  # noqa: F401
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook
from torch.distributed.algorithms.join import Join
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_optimizer_state_dict, set_optimizer_state_dict
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.nn.parallel import DistributedDataParallel

pytestmark = pytest.mark.ranks(3)


class Lookup(nn.Module):
    def __init__(self):
        super().__init__()
        self.table, self.body = nn.Parameter(torch.randn(9, 4)), MLP()

    def forward(self, ids, form):
        rows = torch.ones(1, 4) if form == "unused" else F.embedding(ids, self.table, sparse=form == "sparse")
        return self.body(rows).square().sum()


@pytest.mark.parametrize("bucket_cap_mb", [1e-5, 25])
@pytest.mark.parametrize("accumulates", [False, True])
def test_sparse_gradients_are_averaged_and_stay_sparse_if_they_can(rank, bucket_cap_mb, accumulates):
    model, reference = twins(Lookup())
    wrapped = DistributedDataParallel(model, bucket_cap_mb=bucket_cap_mb)
    steps = [["sparse"] * 3, ["sparse", "unused", "sparse"], ["unused"] * 3, ["dense", "sparse", "unused"], ["sparse"] * 3]
    for forms in steps:
        ids = [torch.randint(9, (2 + each,)) for each in range(3)]
        wrapped(ids[rank], forms[rank]).backward()
        (sum(map(reference, ids, forms)) / 3).backward()
        for found, expected in zip(model.parameters(), reference.parameters()):
            assert getattr(found.grad, "layout", None) == getattr(expected.grad, "layout", None)
            if expected.grad is not None:
                close(found.grad.to_dense(), expected.grad.to_dense())
        for each in () if accumulates else (model, reference):
            each.zero_grad()


def test_a_first_step_may_mix_sparse_and_dense_gradients(rank):
    model, reference = twins(Lookup())
    forms, ids = ["sparse", "dense", "unused"], torch.tensor([1, 1, 5])
    DistributedDataParallel(model)(ids, forms[rank]).backward()
    (sum(reference(ids, form) for form in forms) / 3).backward()
    close(model.table.grad, reference.table.grad)


COUNTS = [1, 4, 2]


def train_alone(model, optimizer, batches, divides_by_all=True):
    for step, batch in enumerate(batches):
        losses = [model(x).square().mean() for x, count in zip(batch, COUNTS) if step < count]
        optimizer.zero_grad()
        (sum(losses) / (3 if divides_by_all else len(losses))).backward()
        optimizer.step()


def train_on(rank, model, optimizer, batches):
    for batch in batches[: COUNTS[rank]]:
        optimizer.zero_grad()
        model(batch[rank]).square().mean().backward()
        optimizer.step()


@pytest.mark.parametrize("divides_by_all", [True, False])
@pytest.mark.parametrize("hooked", [True, False])
def test_ranks_with_fewer_batches_end_with_the_same_model(rank, divides_by_all, hooked):
    (model, reference), batches = twins(MLP()), torch.randn(4, 3, 5, 4)
    wrapped = DistributedDataParallel(model)
    if hooked:
        wrapped.register_comm_hook(None, allreduce_hook)
    for _ in range(2):
        with wrapped.join(divide_by_initial_world_size=divides_by_all):
            train_on(rank, wrapped, torch.optim.SGD(model.parameters(), lr=0.5), batches)
        train_alone(reference, torch.optim.SGD(reference.parameters(), lr=0.5), batches, divides_by_all)
        same_params(model, reference)


def test_a_sparse_table_trains_on_after_it_has_left_its_bucket(rank):
    model, reference = twins(nn.Sequential(nn.EmbeddingBag(9, 4, sparse=True), MLP()))
    wrapped, batches = DistributedDataParallel(model), torch.randint(9, (4, 3, 5, 2))
    with wrapped.join():
        train_on(rank, wrapped, torch.optim.SGD(model.parameters(), lr=0.5), batches)
    train_alone(reference, torch.optim.SGD(reference.parameters(), lr=0.5), batches)
    same_params(model, reference)


def test_buffers_and_steps_without_syncing_are_followed(rank):
    model = DistributedDataParallel(nn.Sequential(nn.BatchNorm1d(4), MLP()))
    with model.join():
        for _ in range(COUNTS[rank]):
            with model.no_sync():
                model(torch.randn(5, 4)).sum().backward()
            model(torch.randn(5, 4)).sum().backward()
    assert model.module[0].num_batches_tracked == 2 * max(COUNTS)


def test_all_ranks_can_raise_when_one_runs_out(rank):
    model, steps = DistributedDataParallel(MLP()), []
    with pytest.raises(RuntimeError, match="exhausted its inputs"), model.join(throw_on_early_termination=True):
        for _ in range(COUNTS[rank]):
            steps.append(model(torch.ones(4)).sum().backward())
    assert len(steps) == 1


def grouped(model):
    return [{"params": model.up.parameters(), "lr": 0.1}, {"params": [model.down.weight]}]


def test_sharded_optimizer_state_trains_and_saves_as_a_plain_one(rank):
    model, reference = twins(MLP())
    sharded, plain = ZeroRedundancyOptimizer(grouped(model), torch.optim.AdamW, lr=0.01), torch.optim.AdamW(grouped(reference), lr=0.01)
    pairs = [(model, sharded), (reference, plain)]
    for each, optimizer in pairs:
        optimizer.add_param_group({"params": [each.down.bias], "weight_decay": 0.5})
    schedules = [torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5) for _, optimizer in pairs]

    def step():
        x = torch.randn(5, 4)
        for each, optimizer in pairs:
            optimizer.zero_grad()
            each(x).square().sum().backward()
            optimizer.step()

    for _ in range(3):
        step()
        for schedule in schedules:
            schedule.step()
    same_params(model, reference)
    assert 1 <= len(sharded.optim.state) <= 2
    sharded.consolidate_state_dict(to=1)
    if rank == 1:
        close(sharded.state_dict()["state"], plain.state_dict()["state"])
        assert sharded.state_dict()["param_groups"] == plain.state_dict()["param_groups"]
    else:
        with pytest.raises(RuntimeError, match="consolidate_state_dict"):
            sharded.state_dict()
    fresh = ZeroRedundancyOptimizer([*grouped(model), {"params": [model.down.bias]}], torch.optim.AdamW)
    fresh.load_state_dict(copy.deepcopy(plain.state_dict()))
    pairs[0] = model, fresh
    step()
    same_params(model, reference)


def test_sharded_optimizer_state_goes_through_a_distributed_checkpoint(rank, tmp_path):
    model, reference = twins(MLP())
    sharded, plain = ZeroRedundancyOptimizer(model.parameters(), torch.optim.Adam), torch.optim.Adam(reference.parameters())
    for each, optimizer in (model, sharded), (reference, plain):
        each(torch.ones(4)).square().sum().backward()
        optimizer.step()
    torch.distributed.broadcast_object_list(folder := [tmp_path])
    dcp.save(get_optimizer_state_dict(model, sharded), checkpoint_id=folder[0])
    with pytest.raises(RuntimeError, match="consolidate_state_dict"):
        get_optimizer_state_dict(model, sharded, options=StateDictOptions(full_state_dict=True))
    fresh = ZeroRedundancyOptimizer(model.parameters(), torch.optim.Adam)
    dcp.load(state := get_optimizer_state_dict(model, fresh), checkpoint_id=folder[0])
    set_optimizer_state_dict(model, fresh, state)
    fresh.consolidate_state_dict()
    if rank == 0:
        close(get_optimizer_state_dict(model, fresh)["state"], get_optimizer_state_dict(reference, plain)["state"])


def test_a_rank_that_has_run_out_still_updates_its_parameters(rank):
    (model, reference), batches = twins(MLP()), torch.randn(4, 3, 5, 4)
    wrapped, optimizer = DistributedDataParallel(model), ZeroRedundancyOptimizer(model.parameters(), torch.optim.Adam, lr=0.1)
    with Join([wrapped, optimizer]):
        train_on(rank, wrapped, optimizer, batches)
    train_alone(reference, torch.optim.Adam(reference.parameters(), lr=0.1), batches)
    same_params(model, reference)
