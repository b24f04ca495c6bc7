"""Uneven shards, partial values, and writes to both."""

import copy

import pytest
import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, SequenceParallel, parallelize_module
from torch.testing import assert_close


@pytest.mark.ranks(2)
@pytest.mark.parametrize("rows", [1, 3])
def test_mean_and_variance_of_uneven_shards(world, rows):
    whole = torch.randn(rows, 4)
    spread = distribute_tensor(whole, init_device_mesh("cpu", (2,)), [Shard(0)])
    assert_close(
        [each.full_tensor() for each in (spread.mean(), spread.mean(0), spread.var())],
        [whole.mean(), whole.mean(0), whole.var()],
    )


@pytest.mark.ranks(2)
def test_number_is_added_to_a_partial_sum_once(world):
    total = distribute_tensor(torch.arange(6.0), init_device_mesh("cpu", (2,)), [Shard(0)]).sum()
    assert [each.full_tensor().item() for each in (total + 10, 10 - total, total + torch.tensor(10.0))] == [25, -5, 25]


@pytest.mark.ranks(2)
@pytest.mark.beyond_pytorch("it refuses a write that changes the placement")
def test_partial_sum_may_be_clamped_and_shifted_in_place(world):
    total = distribute_tensor(torch.arange(6.0), init_device_mesh("cpu", (2,)), [Shard(0)]).sum()
    assert total.clamp_(max=4).add_(1).full_tensor().item() == 5


@pytest.mark.ranks(2)
def test_nonlinear_ops_and_casts_see_the_whole_of_a_partial_sum(world):
    terms = torch.tensor([[0.6, -2.0, 3.0], [0.6, 2.0, -5.0]])
    spread, whole = DTensor.from_local(terms[world[0]], init_device_mesh("cpu", (2,)), [Partial()]), terms.sum(0)
    for op in (torch.max, torch.min, torch.norm, torch.abs, torch.argmax, torch.Tensor.long, torch.Tensor.bool):
        assert_close(op(spread).full_tensor(), op(whole))


@pytest.mark.ranks(2)
def test_from_local_with_a_shape_takes_uneven_shards_and_gives_their_gradient(world):
    whole = torch.randn(5, 2)
    mine = whole.chunk(2)[world[0]].clone().requires_grad_()
    spread = DTensor.from_local(
        mine, init_device_mesh("cpu", (2,)), [Shard(0)], shape=whole.shape, stride=whole.stride()
    )
    spread.redistribute(placements=[Shard(1)]).full_tensor().square().sum().backward()
    assert_close(mine.grad, 2 * mine.detach())


@pytest.mark.ranks(2)
@pytest.mark.beyond_pytorch("it refuses")
def test_reshape_of_uneven_shards(world):
    whole = torch.randn(3, 4)
    for axis in (0, 1):
        spread = distribute_tensor(whole, init_device_mesh("cpu", (2,)), [Shard(axis)])
        assert_close(
            [spread.reshape(shape).full_tensor() for shape in (-1, (6, 2), (2, 6))],
            [whole.reshape(shape) for shape in (-1, (6, 2), (2, 6))],
        )


@pytest.mark.ranks(2)
@pytest.mark.beyond_pytorch("the slice is a gathered copy")
def test_write_through_a_slice_of_the_sharded_axis_reaches_the_tensor(world):
    whole = torch.randn(5, 2)
    spread = distribute_tensor(whole, init_device_mesh("cpu", (2,)), [Shard(0)])
    for each in (spread, whole):
        each[1:4].mul_(2)
        each[4] = 0
    assert_close(spread.full_tensor(), whole)


@pytest.mark.ranks(2)
@pytest.mark.beyond_pytorch("each rank draws only its own part")
def test_initialisers_give_a_sharded_weight_the_values_of_one_process(world):
    mesh = init_device_mesh("cpu", (2,))
    for initialise in (nn.init.trunc_normal_, nn.init.kaiming_uniform_, nn.init.xavier_normal_):
        found = [distribute_tensor(torch.empty(5, 3), mesh, [Shard(axis)]) for axis in (0, 1)] + [torch.empty(5, 3)]
        for each in found:
            torch.manual_seed(1)
            initialise(each)
        assert_close([each.full_tensor() for each in found[:2]], [found[2]] * 2)


@pytest.mark.ranks(2)
def test_positions_and_scans_along_an_unevenly_sharded_axis(world):
    whole = torch.randn(2, 5)
    spread = distribute_tensor(whole, init_device_mesh("cpu", (2,)), [Shard(1)])
    for op in (
        lambda t: t.argmax(1),
        lambda t: t.max(1)[1],
        lambda t: t.topk(2)[1],
        lambda t: t.cumsum(1),
        lambda t: t.flip(1),
        lambda t: t.softmax(1),
    ):
        assert_close(op(spread).full_tensor(), op(whole))


@pytest.mark.ranks(2)
@pytest.mark.beyond_pytorch("the mean is wrong")
def test_mean_loss_of_a_sharded_batch_counts_the_labels_of_all_ranks(world):
    mesh, logits, labels = init_device_mesh("cpu", (2,)), torch.randn(4, 3), torch.tensor([0, -100, 1, 2])
    spread = [distribute_tensor(each, mesh, [Shard(0)]) for each in (logits, labels)]
    assert_close(F.cross_entropy(*spread).full_tensor(), F.cross_entropy(logits, labels))


@pytest.mark.ranks(2)
@pytest.mark.parametrize("position", [0, 3])
@pytest.mark.beyond_pytorch("the last rank's NaN is lost")
def test_nan_in_either_shard_reaches_the_maximum(world, position):
    whole = torch.ones(4)
    whole[position] = float("nan")
    spread = distribute_tensor(whole, init_device_mesh("cpu", (2,)), [Shard(0)])
    found = [
        each.full_tensor() for each in (spread.max(), spread.min(), torch.linalg.vector_norm(spread, float("inf")))
    ]
    assert torch.stack(found).isnan().all()


@pytest.mark.ranks(2)
def test_grad_scaler_skips_the_step_on_all_ranks_when_one_shard_overflows(world):
    mesh = init_device_mesh("cpu", (2,))
    weight = nn.Parameter(distribute_tensor(torch.ones(4), mesh, [Shard(0)]))
    x = distribute_tensor(torch.tensor([1, 1, 1, float("inf")]), mesh, [Shard(0)])
    optimizer, scaler = torch.optim.SGD([weight], lr=1), torch.amp.GradScaler("cpu", init_scale=4)
    scaler.scale((weight * x).sum().full_tensor()).backward()
    scaler.step(optimizer)
    scaler.update()
    assert (weight.full_tensor().tolist(), scaler.get_scale()) == ([1] * 4, 2)


@pytest.mark.ranks(2)
@pytest.mark.parametrize("name", ["SGD", "AdamW", "Adagrad"])
def test_replicated_weight_with_a_partial_gradient_is_clipped_and_stepped(world, name):
    mesh, start, x = init_device_mesh("cpu", (2,)), torch.randn(4, 3), torch.randn(5, 4)
    spread, plain = nn.Parameter(distribute_tensor(start, mesh, [Replicate()])), nn.Parameter(start.clone())
    for weight, batch in ((spread, distribute_tensor(x, mesh, [Shard(0)])), (plain, x)):
        optimizer = getattr(torch.optim, name)([weight], lr=0.1, weight_decay=0.1)
        for _ in range(2):
            for _ in range(2):
                (batch @ weight).square().sum().backward()
            nn.utils.clip_grad_norm_([weight], 1.0)
            optimizer.step()
            optimizer.zero_grad(set_to_none=False)
    assert_close(spread.full_tensor(), plain)


@pytest.mark.ranks(4)
@pytest.mark.beyond_pytorch("the maximum of an empty shard raises")
def test_axis_sharded_unevenly_over_two_mesh_dims_moves_to_every_layout(world):
    mesh, layouts = (
        init_device_mesh("cpu", (2, 2)),
        [[a, b] for a in (Shard(0), Shard(1), Replicate()) for b in (Shard(0), Shard(1), Replicate())],
    )
    for rows in (2, 5):
        whole = torch.randn(rows, 3)
        spread = distribute_tensor(whole, mesh, [Shard(0), Shard(0)])
        found = [spread.redistribute(placements=layout).full_tensor() for layout in layouts]
        extremes = spread.sum(0).full_tensor(), spread.amax(0).full_tensor()
        assert_close((found, extremes), ([whole] * 9, (whole.sum(0), whole.amax(0))))


@pytest.mark.ranks(4)
def test_operands_with_any_two_layouts_on_a_grid_give_the_whole_product(world):
    mesh, layouts = (
        init_device_mesh("cpu", (2, 2)),
        [[a, b] for a in (Shard(0), Shard(1), Replicate()) for b in (Shard(0), Shard(1), Replicate())],
    )
    a, b = torch.randn(5, 5), torch.randn(5, 5)
    lefts, rights = ([distribute_tensor(each, mesh, layout) for layout in layouts] for each in (a, b))
    found = [(left @ right + left * right).full_tensor() for left in lefts for right in rights[:5]]
    assert_close(found, [a @ b + a * b] * len(found))


@pytest.mark.ranks(2)
@pytest.mark.beyond_pytorch("each rank infers its own sequence length")
def test_odd_sequence_gathered_after_sequence_parallelism_is_right_or_raises(world):
    plain, ids = nn.Sequential(nn.Embedding(6, 4), nn.LayerNorm(4), nn.Linear(4, 4)), torch.randint(6, (1, 5))
    plan = {"0": RowwiseParallel(input_layouts=Replicate(), output_layouts=Shard(1)), "1": SequenceParallel()}
    plan["2"] = ColwiseParallel(input_layouts=Shard(1), output_layouts=Replicate())
    model = parallelize_module(copy.deepcopy(plain), init_device_mesh("cpu", (2,)), plan)
    try:
        out = model(ids)
    except (RuntimeError, ValueError):
        return
    assert_close(out, plain(ids))


@pytest.mark.ranks(2)
@pytest.mark.beyond_pytorch("it gathers in the wrong order")
def test_mesh_with_its_ranks_reversed_keeps_the_order_of_shards(world):
    from torch.distributed.device_mesh import DeviceMesh

    whole = torch.arange(5.0)
    spread = distribute_tensor(whole, DeviceMesh("cpu", [1, 0]), [Shard(0)], src_data_rank=None)
    assert_close((spread.full_tensor(), spread.to_local()), (whole, whole.chunk(2)[1 - world[0]]))


@pytest.mark.ranks(2)
def test_two_mesh_dims_may_be_flattened_into_one(world):
    mesh = init_device_mesh("cpu", (2, 1), mesh_dim_names=("data", "context"))
    flat = mesh["data", "context"]._flatten("both")
    assert distribute_tensor(torch.arange(4.0), flat, [Shard(0)]).to_local().tolist() == [
        2 * world[0],
        2 * world[0] + 1,
    ]


@pytest.mark.ranks(2)
def test_compiled_function_over_uneven_shards_of_changing_size(world):
    def step(x, w):
        local = x.to_local() @ w.to_local(grad_placements=[Partial()])
        return local.square().sum(), (x[:] + x).sum(0)

    fast, mesh, start = (
        torch.compile(step, backend="aot_eager", dynamic=True),
        init_device_mesh("cpu", (2,)),
        torch.randn(3, 2),
    )
    for rows in (4, 7, 5):
        x, w = torch.randn(rows, 3), distribute_tensor(start, mesh, [Replicate()]).requires_grad_()
        loss, total = fast(distribute_tensor(x, mesh, [Shard(0)]), w)
        loss.backward()
        assert_close((w.grad.full_tensor(), total.full_tensor()), (2 * x.t() @ x @ start, 2 * x.sum(0)))


@pytest.mark.ranks(2)
def test_hook_may_average_the_local_gradient_of_a_replicated_adapter(world):
    w = nn.Parameter(distribute_tensor(torch.ones(2), init_device_mesh("cpu", (2,)), [Replicate()]))
    w.register_post_accumulate_grad_hook(lambda p: dist.all_reduce(p.grad.to_local().div_(2)))
    for _ in range(2):
        (w.to_local() * (world[0] + 1)).sum().backward()
    assert w.grad.to_local().tolist() == [3, 3]


@pytest.mark.ranks(2)
@pytest.mark.beyond_pytorch("it refuses the write")
def test_activation_in_place_between_parallel_layers(world):
    plain, x = (
        nn.Sequential(nn.Linear(4, 4), nn.ReLU(inplace=True), nn.Linear(4, 4), nn.ReLU(inplace=True)),
        torch.randn(3, 4),
    )
    model = parallelize_module(
        copy.deepcopy(plain), init_device_mesh("cpu", (2,)), {"0": ColwiseParallel(), "2": RowwiseParallel()}
    )
    for net in (model, plain):
        net(x).square().sum().backward()
    assert_close([p.grad.full_tensor() for p in model.parameters()], [p.grad for p in plain.parameters()])


@pytest.mark.ranks(2)
@pytest.mark.beyond_pytorch("the write is lost")
def test_row_of_a_sharded_weight_may_be_zeroed_through_data(world):
    w = nn.Parameter(distribute_tensor(torch.ones(4, 2), init_device_mesh("cpu", (2,)), [Shard(0)]))
    w.data[3].zero_()
    w.data[:1].mul_(5)
    assert w.full_tensor()[:, 0].tolist() == [5, 1, 1, 0]
