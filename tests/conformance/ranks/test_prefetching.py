"""Sharded modules that gather their parameters ahead of their use, and along other axes than the first."""

import pytest
import torch
from dtensor_support import MLP, close, grid, mesh, rank, same_grads, same_params, twins  # noqa: F401
from torch import nn
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import Shard
from torch.distributed.tensor.debug import CommDebugMode
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.utils.checkpoint import checkpoint


class Stack(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList(MLP(5, 7) for _ in range(4))

    def forward(self, x, order=range(4), recompute=False):
        for i in order:
            x = checkpoint(self.blocks[i], x, use_reentrant=False) if recompute else self.blocks[i](x)
        return x


def sharded(model, mesh, prefetch=False, **options):
    for part in (*model.blocks, model):
        fully_shard(part, mesh=mesh, **options)
    for i, block in enumerate(model.blocks if prefetch else ()):
        block.set_modules_to_forward_prefetch(model.blocks[i + 1 : i + 3])
        block.set_modules_to_backward_prefetch(model.blocks[max(i - 2, 0) : i])
    return model


def train(models, calls):
    optimizers = [torch.optim.SGD(each.parameters(), lr=0.3) for each in models]
    for options in calls:
        x = torch.randn(3, 5)
        for each, optimizer in zip(models, optimizers):
            optimizer.zero_grad()
            each(x, **options).square().mean().backward()
            optimizer.step()
    same_params(*models)


@pytest.mark.ranks(3)
@pytest.mark.parametrize("prefetch", [False, True])
@pytest.mark.parametrize("recompute", [False, True])
def test_training_is_right_when_the_order_of_modules_changes(mesh, prefetch, recompute):
    model, reference = twins(Stack())
    orders = [range(4), range(4), [0, 1], [0, 2, 2, 1], range(4), [3], range(4)]
    train([sharded(model, mesh, prefetch), reference], [{"order": order, "recompute": recompute} for order in orders])


@pytest.mark.ranks(3)
@pytest.mark.parametrize("prefetch", [False, True])
def test_a_prefetch_takes_the_place_of_a_gather(mesh, prefetch):
    model, counts = sharded(Stack(), mesh, prefetch), []
    for _ in range(3):
        with CommDebugMode() as seen:
            model(torch.ones(1, 5)).sum().backward()
        counts.append(seen.get_total_counts())
    assert counts == [4 * 3] * 3


@pytest.mark.ranks(3)
@pytest.mark.parametrize("route", ["op", "new array", "old array"])
def test_a_write_to_a_shard_after_its_prefetch_is_seen(mesh, route):
    model, reference = twins(Stack())
    sharded(model, mesh, prefetch=True)
    for each in model, reference:
        bias = each.blocks[1].up.bias.detach()
        local = bias.to_local() if each is model else bias
        array = local.numpy() if route == "old array" else None

        def write(*_, local=local, array=array):
            target = local if route == "op" else local.numpy() if array is None else array
            target += 1

        each.blocks[0].register_forward_hook(write)
    x = torch.randn(3, 5)
    with torch.no_grad():
        close(*([each(x) for _ in range(3)] for each in (model, reference)))


@pytest.mark.ranks(3)
def test_one_rank_may_read_its_shard_through_an_array_after_its_prefetch(mesh, rank):
    model, reference = twins(Stack())
    local = sharded(model, mesh, prefetch=True).blocks[1].up.weight.detach().to_local()
    sums = []
    if rank == 0:
        model.blocks[0].register_forward_hook(lambda *_: sums.append(local.numpy().sum()))
    train([model, reference], [{}] * 2)


@pytest.mark.ranks(2)
def test_an_asynchronous_unshard_ends_when_it_is_waited_for(mesh):
    model, reference = twins(MLP())
    handle = fully_shard(model, mesh=mesh).unshard(async_op=True)
    handle.wait()
    close(model.up.weight, reference.up.weight)
    with pytest.raises(ValueError, match="can be prefetched, got Linear"):
        model.set_modules_to_forward_prefetch([model.up])


@pytest.mark.ranks(3)
@pytest.mark.parametrize("prefetch", [False, True])
def test_parameters_are_sharded_along_the_chosen_axis(mesh, prefetch):
    model, reference = twins(Stack())
    sharded(model, mesh, prefetch, shard_placement_fn=lambda weight: Shard(-1) if weight.dim() == 2 else None)
    assert [each.placements for each in model.blocks[0].up.parameters()] == [(Shard(1),), (Shard(0),)]
    train([model, reference], [{}] * 3)
    model.blocks[2].unshard()
    for each in model, reference:
        each.blocks[2].up.weight.data[1] = torch.arange(5.0)
    model.blocks[2].reshard()
    same_params(model, reference)


@pytest.mark.ranks(4)
@pytest.mark.parametrize("axis", [0, -1])
def test_any_axis_goes_with_tensor_parallelism(grid, axis):
    model, reference = twins(MLP(5, 8))
    parallelize_module(model, grid["tp"], {"up": ColwiseParallel(), "down": RowwiseParallel()})
    fully_shard(model, mesh=grid["dp"], shard_placement_fn=lambda _: Shard(axis))
    x = torch.randn(3, 5)
    for each in model, reference:
        each(x).square().sum().backward()
    same_grads(model, reference)


@pytest.mark.ranks(2)
def test_a_placement_that_does_not_fit_is_refused(mesh):
    with pytest.raises(ValueError, match="must return a Shard or None"):
        fully_shard(MLP(), mesh=mesh, shard_placement_fn=lambda _: 1)
    with pytest.raises((ValueError, IndexError, RuntimeError), match="1"):
        fully_shard(MLP(), mesh=mesh, shard_placement_fn=lambda _: Shard(1))
