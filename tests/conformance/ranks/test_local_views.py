"""DTensors and the tensors that share their memory, or their parameters."""

import copy
import math

import pytest
import torch
import torch.autograd.forward_ad as forward_ad
import torch.nn.functional as F
from dtensor_support import P, R, S0, S1, close, mesh, rank, same_grads  # noqa: F401
from torch import nn
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, distribute_tensor
from torch.distributed.tensor.experimental import local_map
from torch.distributed.tensor.parallel import (
    ColwiseParallel,
    PrepareModuleInput,
    RowwiseParallel,
    SequenceParallel,
    parallelize_module,
)

pytestmark = pytest.mark.ranks(2)


@pytest.mark.parametrize("written", ["dtensor", "local", "row of local", "transposed local"])
@pytest.mark.parametrize("read", ["dtensor", "local", "other local"])
@pytest.mark.parametrize("made", ["to_local", "from_local"])
def test_a_write_to_one_alias_is_differentiated_through_the_others(mesh, rank, made, written, read):
    start, weights = torch.randn(4, 2, requires_grad=True), torch.randn(4, 2)
    own = start.detach().chunk(2)[rank].clone().requires_grad_()
    if made == "to_local":
        spread = DTensor.from_local(own, mesh, [S0]) * 2
        local = spread.to_local()
    else:
        local = own * 2
        spread = DTensor.from_local(local, mesh, [S0])
    other = spread.to_local()
    {"dtensor": spread, "local": local, "row of local": local[0], "transposed local": local.t()}[written].sin_()
    value = spread.to_local() if read == "dtensor" else local if read == "local" else other
    (value * weights.chunk(2)[rank]).sum().backward()

    expected = start * 2
    (expected[::2] if written == "row of local" else expected).sin_()
    (expected * weights).sum().backward()
    close((value, own.grad), (expected.chunk(2)[rank], start.grad.chunk(2)[rank]))


def test_a_dtensor_gets_the_history_of_what_is_copied_into_its_local_part(mesh):
    buffer, x = distribute_tensor(torch.zeros(4), mesh, [S0]), torch.ones(2, requires_grad=True)
    buffer.to_local().copy_(x * 3)
    buffer.sum().full_tensor().backward()
    assert x.grad.tolist() == [3, 3]


def test_a_write_to_a_local_part_with_a_hint_spoils_only_the_dtensor(mesh):
    leaf = distribute_tensor(torch.ones(2), mesh, [R]).requires_grad_()
    doubled = leaf * 2
    local = doubled.to_local(grad_placements=[P]).mul_(3)
    local.sum().backward(retain_graph=True)
    assert leaf.grad.full_tensor().tolist() == [12, 12]
    with pytest.raises(NotImplementedError, match="grad_placements"):
        doubled.sum().backward()


def test_a_tangent_passes_through_a_dtensor(mesh, rank):
    with forward_ad.dual_level():
        x = forward_ad.make_dual(torch.ones(2), torch.full((2,), rank + 1.0))
        out = (DTensor.from_local(x, mesh, [S0]) * 3).full_tensor()
        assert forward_ad.unpack_dual(out).tangent.tolist() == [3, 3, 6, 6]


def test_a_slice_across_ranks_refuses_to_miss_a_write_to_a_local_part(mesh):
    spread = distribute_tensor(torch.ones(4), mesh, [S0])
    middle = spread[1:3]
    spread.to_local().zero_()
    with pytest.raises(RuntimeError, match="Take the view again"):
        middle.full_tensor()


@pytest.mark.parametrize("view", [lambda t: t[1:3], lambda t: t.data[1], lambda t: t.view(-1)])
def test_the_local_part_of_a_view_across_ranks_refuses_a_write_that_would_be_lost(mesh, view):
    spread = distribute_tensor(torch.ones(3, 2), mesh, [S0])
    across = view(spread)
    with pytest.raises(RuntimeError, match="Write to the view itself"):
        across.to_local().zero_()
    across.full_tensor().zero_()
    assert across.full_tensor().eq(1).all() and spread.full_tensor().eq(1).all()


def test_the_local_part_of_a_slice_across_ranks_keeps_the_value_that_its_history_has(mesh):
    leaf = distribute_tensor(torch.ones(4), mesh, [S0]).requires_grad_()
    middle = (leaf * 2)[1:3]
    local = middle.to_local()
    middle.mul_(3)
    local.sum().backward()
    assert local.tolist() == leaf.grad.full_tensor()[1:3].tolist()


def test_a_reshape_that_one_rank_must_copy_follows_writes_both_ways(mesh, rank):
    local = torch.arange(4.0).view(2, 2) + 4 * rank
    spread = DTensor.from_local(local.t().contiguous().t() if rank else local, mesh, [S0])
    flat = spread.view(8)
    spread.mul_(2)
    flat.add_(1)
    assert flat.full_tensor().tolist() == spread.full_tensor().flatten().tolist() == list(range(1, 16, 2))


def test_a_partial_value_meets_an_infinite_tensor_as_a_whole(mesh, rank):
    three = DTensor.from_local(torch.full((1, 2), 3.0 * rank), mesh, [P])
    factors = distribute_tensor(torch.tensor([[math.inf, 2]]), mesh, [R])
    found = [three * factors, three / (factors - 2), three @ factors.t(), three * factors.clamp(max=1)]
    assert found[-1].placements == (P,)
    assert [each.full_tensor().flatten().tolist() for each in found] == [[math.inf, 6], [0, math.inf], [math.inf], [3, 3]]


@pytest.mark.parametrize("rows", [1, 5])
def test_local_map_finds_the_whole_shape_of_uneven_results(mesh, rows):
    whole = torch.randn(2, rows)
    out = local_map(torch.t, out_placements=[S0])(distribute_tensor(whole, mesh, [S1]))
    close((out.full_tensor(), out.mean().full_tensor()), (whole.t(), whole.mean()))


def test_an_odd_sequence_keeps_its_length_through_the_styles(mesh):
    reference = nn.Sequential(nn.Embedding(6, 4), nn.LayerNorm(4), nn.Identity(), nn.Linear(4, 3))
    plan = {
        "0": RowwiseParallel(input_layouts=R, output_layouts=S1),
        "1": SequenceParallel(use_local_output=True),
        "2": PrepareModuleInput(input_layouts=S1, desired_input_layouts=R),
        "3": ColwiseParallel(output_layouts=R),
    }
    model, ids = parallelize_module(copy.deepcopy(reference), mesh, plan), torch.randint(6, (2, 5))
    for each in model, reference:
        each(ids).square().mean().backward()
    same_grads(model, reference)


ROWS, COLUMNS = RowwiseParallel(input_layouts=R), ColwiseParallel(output_layouts=R)


@pytest.mark.parametrize(
    "plans",
    [[{"0": ROWS}], [{"1": COLUMNS}], [{"0": COLUMNS, "1": COLUMNS}], [{"0": ROWS}, {"1": COLUMNS}], "children"],
    ids=["table", "head", "other placements", "two calls", "children"],
)
def test_a_tied_weight_stays_one_parameter_under_any_plan(mesh, plans):
    reference = nn.Sequential(nn.Embedding(5, 4), nn.Linear(4, 5, bias=False))
    reference[1].weight = reference[0].weight
    model, ids = copy.deepcopy(reference), torch.randint(5, (6,))
    for part, plan in zip(model, (ROWS, COLUMNS)) if plans == "children" else ((model, plan) for plan in plans):
        parallelize_module(part, mesh, plan)
    for each in model, reference:
        F.cross_entropy(each(ids), ids.flip(0)).backward()
    assert model[0].weight is model[1].weight
    same_grads(model, reference)


def test_a_tied_weight_that_changes_between_two_calls_of_fully_shard_is_refused(mesh):
    model = nn.Sequential(nn.Linear(2, 2), nn.Linear(2, 2))
    model[1].weight = model[0].weight
    fully_shard(model[0], mesh=mesh)
    nn.init.ones_(model[1].weight)
    with pytest.raises(RuntimeError, match="cannot stay tied"):
        fully_shard(model, mesh=mesh)
