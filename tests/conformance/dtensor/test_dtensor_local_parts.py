"""Local parts, and the parallel styles over odd sizes and tied weights."""

import copy

import pytest
import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Replicate, Shard, distribute_tensor
from torch.distributed.tensor.experimental import local_map
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.testing import assert_close


@pytest.mark.ranks(2)
@pytest.mark.beyond_pytorch("each rank infers its own whole shape")
def test_local_map_over_uneven_shards_gives_the_whole_shape_or_raises(world):
    spread = distribute_tensor(torch.randn(3, 2), init_device_mesh("cpu", (2,)), [Shard(0)])
    try:
        out = local_map(torch.sin, out_placements=[Shard(0)])(spread)
    except (RuntimeError, ValueError):
        return
    assert out.shape == (3, 2)


@pytest.mark.ranks(2)
@pytest.mark.beyond_pytorch("each rank infers its own hidden width")
def test_column_and_row_parallel_layers_with_an_odd_hidden_width(world):
    plain, x = nn.Sequential(nn.Linear(4, 5), nn.Tanh(), nn.Linear(5, 4)), torch.randn(3, 4)
    plan = {"0": ColwiseParallel(), "2": RowwiseParallel()}
    model = parallelize_module(copy.deepcopy(plain), init_device_mesh("cpu", (2,)), plan)
    assert_close(model(x), plain(x))


@pytest.mark.ranks(2)
@pytest.mark.beyond_pytorch("each layer silently gets its own copy")
def test_tied_weights_stay_tied_under_tensor_parallelism(world):
    plain = nn.Sequential(nn.Embedding(6, 4), nn.Linear(4, 6, bias=False))
    plain[1].weight = plain[0].weight
    plan = {"0": RowwiseParallel(input_layouts=Replicate()), "1": ColwiseParallel(output_layouts=Replicate())}
    model, ids = parallelize_module(copy.deepcopy(plain), init_device_mesh("cpu", (2,)), plan), torch.randint(6, (5,))
    for net in (model, plain):
        F.cross_entropy(net(ids), ids.flip(0)).backward()
    assert_close(model[0].weight.grad.full_tensor(), plain[0].weight.grad)


@pytest.mark.ranks(2)
@pytest.mark.parametrize("options", [{"padding_idx": 4}, {"scale_grad_by_freq": True}, {"max_norm": 1.0}], ids=str)
def test_row_parallel_embedding_follows_its_options_or_raises(world, options):
    plain, ids = nn.Embedding(6, 4, **options), torch.tensor([1, 1, 4, 4, 4, 5])
    try:
        model = parallelize_module(
            copy.deepcopy(plain), init_device_mesh("cpu", (2,)), RowwiseParallel(input_layouts=Replicate())
        )
        out = model(ids)
        out.sum().backward()
    except (RuntimeError, NotImplementedError):
        return
    expected = plain(ids)
    expected.sum().backward()
    assert_close((model.weight.grad.full_tensor(), out + 0), (plain.weight.grad, expected))


@pytest.mark.ranks(2)
def test_local_part_may_be_written_in_place_and_differentiated(world):
    whole = torch.randn(4, 2)
    leaf = distribute_tensor(whole, init_device_mesh("cpu", (2,)), [Shard(0)]).requires_grad_()
    doubled = leaf * 2
    try:
        doubled.to_local().mul_(3)
    except RuntimeError:
        return
    value = doubled.full_tensor()
    value.sum().backward()
    assert_close(leaf.grad.full_tensor(), value.detach() / whole)


@pytest.mark.ranks(2)
@pytest.mark.beyond_pytorch("the gradient misses the write")
def test_local_part_taken_before_a_write_to_its_tensor_is_differentiated_or_raises(world):
    whole = torch.randn(4, 2)
    leaf = distribute_tensor(whole, init_device_mesh("cpu", (2,)), [Shard(0)]).requires_grad_()
    doubled = leaf * 2
    mine = doubled.to_local()
    try:
        doubled.mul_(3)
        mine.sum().backward()
    except RuntimeError:
        return
    assert_close(leaf.grad.to_local(), mine.detach() / whole.chunk(2)[world[0]])


@pytest.mark.ranks(2)
def test_write_to_the_local_part_of_a_leaf_is_refused(world):
    leaf = distribute_tensor(torch.ones(4), init_device_mesh("cpu", (2,)), [Replicate()]).requires_grad_()
    with pytest.raises(RuntimeError):
        leaf.to_local().mul_(3)


@pytest.mark.ranks(2)
def test_slice_of_the_sharded_axis_may_be_read_after_one_rank_wrote_its_part(world):
    w = distribute_tensor(torch.ones(4), init_device_mesh("cpu", (2,)), [Shard(0)])
    part = w[1:3]
    if world[0] == 0:
        w.to_local()[0] = 7
    found = part.full_tensor().tolist()
    total = torch.tensor([world[0] + 1.0, 0.0])
    dist.all_reduce(total)
    assert (found, total.tolist()) == ([1, 1], [3, 0])
