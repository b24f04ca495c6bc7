"""What training scripts do to replicated and sharded models between and around their steps."""

import copy

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from dtensor_support import MLP, R, close, mesh, rank, same_grads, shared_dir, twins  # noqa: F401
from pipelining_support import OnBackward, Part
from torch import nn
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper
from torch.distributed.checkpoint.state_dict import get_optimizer_state_dict, set_optimizer_state_dict
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Partial
from torch.distributed.tensor.parallel import RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel

pytestmark = pytest.mark.ranks(2)


def check_a_step(parallel, model, reference, rank):
    x = torch.randn(2, 3, 4)
    parallel(x[rank]).square().sum().backward()
    (reference(x).square().sum() / 2).backward()
    same_grads(model, reference)


def test_the_forward_pass_decides_whether_gradients_are_averaged(rank):
    model, reference = twins(MLP())
    ddp, x = DistributedDataParallel(model), torch.randn(2, 3, 4)
    if rank == 0:
        model(x).sum().backward()
        model.zero_grad()
    loss = ddp(x[rank]).square().sum()
    with ddp.no_sync():
        loss.backward()
    (reference(x).square().sum() / 2).backward()
    same_grads(model, reference)


def test_a_copy_and_an_unfrozen_weight_are_averaged(rank):
    model, reference = twins(MLP())
    model.up.requires_grad_(False)
    ddp = DistributedDataParallel(model)
    model.requires_grad_(True)
    for each in copy.deepcopy(ddp), ddp:
        check_a_step(each, each.module, copy.deepcopy(reference), rank)


@pytest.mark.parametrize("kind", ["replicated", "sharded"])
def test_a_failed_backward_pass_leaves_nothing_behind(mesh, rank, kind):
    model, reference = twins(MLP())
    parallel = DistributedDataParallel(model, bucket_cap_mb=1e-6) if kind == "replicated" else fully_shard(model, mesh=mesh)
    with pytest.raises(ZeroDivisionError):
        parallel(OnBackward.apply(torch.full((3, 4), rank + 1.0, requires_grad=True), lambda: 1 / 0)).sum().backward()
    model.zero_grad(set_to_none=False)
    check_a_step(parallel, model, reference, rank)


def test_a_sharded_module_shows_its_shards_and_follows_writes_to_them(mesh, rank):
    model, reference = twins(MLP())
    fully_shard(model, mesh=mesh).set_requires_gradient_sync(False)
    model(torch.ones(4))
    assert all(isinstance(each, DTensor) for each in model.state_dict().values())
    model.set_requires_gradient_sync(True)
    fired = []
    for parameter in (*model.parameters(), *reference.parameters()):
        parameter.data.mul_(2)
        parameter.register_post_accumulate_grad_hook(fired.append)
    check_a_step(model, model, reference, rank)
    assert len(fired) == 8


@pytest.mark.parametrize("wrap", [lambda block: block, checkpoint_wrapper])
def test_a_sharded_block_may_run_twice(mesh, rank, wrap):
    model, reference = twins(Part(lambda m, x: m.block(m.block(m.first(x))), first=nn.Linear(4, 4), block=MLP()))
    for part in wrap(model.block), model:
        fully_shard(part, mesh=mesh)
    check_a_step(model, model, reference, rank)


def test_a_sharded_module_may_return_a_view_of_its_weight(mesh):
    model, reference = twins(Part(lambda m: m.weight[1:], weight=nn.Parameter(torch.randn(4, 2))))
    with torch.no_grad():
        close(fully_shard(model, mesh=mesh)(), reference())


def test_a_copy_of_a_parallel_embedding_has_its_own_table(mesh):
    table = parallelize_module(nn.Embedding(6, 2), mesh, RowwiseParallel(input_layouts=R))
    other = copy.deepcopy(table)
    nn.init.zeros_(other.weight)
    assert not other(torch.arange(6)).any() and table(torch.arange(6)).all()


def test_each_stage_gets_its_own_optimizer_settings_back(rank, shared_dir):
    stage = nn.ModuleDict({f"part{rank}": nn.Linear(2, 2)})
    saved, fresh = (torch.optim.Adam(stage.parameters(), lr=lr) for lr in (rank + 1.0, 9.0))
    dcp.save({"optim": get_optimizer_state_dict(stage, saved)}, checkpoint_id=shared_dir)
    state = {"optim": get_optimizer_state_dict(stage, fresh)}
    dcp.load(state, checkpoint_id=shared_dir)
    set_optimizer_state_dict(stage, fresh, state["optim"])
    assert fresh.param_groups[0]["lr"] == rank + 1


@pytest.mark.parametrize(
    ("collective", "as_one_process"),
    [
        (lambda x: dist.nn.all_reduce(x), lambda xs, r: xs.sum(0)),
        (lambda x: dist.nn.broadcast(x, 1), lambda xs, r: xs[1]),
        (lambda x: torch.stack(dist.nn.all_gather(x)), lambda xs, r: xs),
        (lambda x: dist.nn.reduce_scatter(torch.empty(3), x.unbind()), lambda xs, r: xs.sum(0)[r]),
        (lambda x: dist.nn.all_to_all_single(torch.empty(2, 3), x), lambda xs, r: xs[:, r]),
    ],
)
def test_differentiable_collectives_sum_the_ranks_losses(rank, collective, as_one_process):
    xs = torch.randn(2, 2, 3, requires_grad=True)
    mine = xs[rank].detach().requires_grad_()
    (collective(mine) * (rank + 1)).sin().sum().backward()
    sum((as_one_process(xs, r) * (r + 1)).sin().sum() for r in range(2)).backward()
    close(mine.grad, xs.grad[rank])


@pytest.mark.parametrize("wrap", [DistributedDataParallel, fully_shard])
def test_complex_weights_are_averaged_and_clipped_by_a_real_norm(mesh, rank, wrap):
    model, reference = twins(nn.Linear(4, 3, dtype=torch.complex64))
    parallel, x = wrap(model), torch.randn(2, 3, 4, dtype=torch.complex64)
    parallel(x[rank]).abs().sum().backward()
    (reference(x).abs().sum() / 2).backward()
    norm, expected = (nn.utils.clip_grad_norm_(each.parameters(), 0.5) for each in (model, reference))
    assert norm.dtype == torch.float32
    close(norm, expected)
    same_grads(model, reference)


def test_a_partial_sum_takes_a_complex_factor(mesh, rank):
    terms = DTensor.from_local(torch.full((2,), rank + 1j), mesh, [Partial()])
    close((terms * 2j).full_tensor(), torch.full((2,), (1 + 2j) * 2j))
