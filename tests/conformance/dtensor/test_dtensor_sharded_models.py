"""Ways of writing and running a model that fully_shard must follow."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint


@pytest.mark.ranks(2)
@pytest.mark.beyond_pytorch("it warns, and then reads weights that it has freed")
def test_output_of_a_sharded_block_may_be_a_view_that_is_written_in_place(world):
    class Block(nn.Linear):
        def forward(self, x):
            return super().forward(x).view(-1, 2, 2)

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.block = nn.Linear(4, 4), Block(4, 4)

        def forward(self, x):
            out = self.block(self.first(x))
            out += 1
            return out.square().sum()

    plain, batches = Net(), torch.randn(2, 3, 4)
    model, mesh = copy.deepcopy(plain), init_device_mesh("cpu", (2,))
    for part in (model.block, model):
        fully_shard(part, mesh=mesh)
    model(batches[world[0]]).backward()
    (plain(batches.flatten(0, 1)) / 2).backward()
    assert_close([p.grad.full_tensor() for p in model.parameters()], [p.grad for p in plain.parameters()])


@pytest.mark.ranks(2)
@pytest.mark.beyond_pytorch("it never reduces the gradients")
def test_write_to_the_viewed_output_of_a_sharded_model_still_gives_gradients(world):
    class Net(nn.Linear):
        def forward(self, x):
            return super().forward(x).view(-1, 2, 2)

    plain, batches = Net(4, 4), torch.randn(2, 3, 4)
    model = fully_shard(copy.deepcopy(plain), mesh=init_device_mesh("cpu", (2,)))
    model(batches[world[0]]).div_(3).square().sum().backward()
    (plain(batches.flatten(0, 1)).div_(3).square().sum() / 2).backward()
    assert model.weight.grad is not None
    assert_close(model.weight.grad.full_tensor(), plain.weight.grad)


@pytest.mark.ranks(2)
@pytest.mark.beyond_pytorch("its ranks reduce buffers of different sizes")
def test_ranks_may_use_different_experts_of_one_sharded_block(world):
    class Experts(nn.ModuleList):
        def forward(self, x, which):
            return self[which](x).square().sum()

    plain, batches = Experts([nn.Linear(4, 4), nn.Linear(4, 6)]), torch.randn(2, 3, 4)
    model = copy.deepcopy(plain)
    fully_shard(model, mesh=init_device_mesh("cpu", (2,)))
    model(batches[world[0]], world[0]).backward()
    ((plain(batches[0], 0) + plain(batches[1], 1)) / 2).backward()
    assert_close([p.grad.full_tensor() for p in model.parameters()], [p.grad for p in plain.parameters()])


@pytest.mark.ranks(2)
def test_modules_sharded_as_a_list_may_run_twice(world):
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.body, self.norm, self.head = nn.Linear(4, 4), nn.LayerNorm(4), nn.Linear(4, 3)

        def forward(self, x):
            h = self.body(x)
            return self.head(self.norm(h)).square().sum() + self.head(self.norm(h.tanh())).sum()

    plain, batches = Net(), torch.randn(2, 3, 4)
    model, mesh = copy.deepcopy(plain), init_device_mesh("cpu", (2,))
    fully_shard([model.norm, model.head], mesh=mesh)
    fully_shard(model, mesh=mesh)
    model(batches[world[0]]).backward()
    (plain(batches.flatten(0, 1)) / 2).backward()
    assert_close([p.grad.full_tensor() for p in model.parameters()], [p.grad for p in plain.parameters()])


@pytest.mark.ranks(2)
def test_tied_weights_with_uneven_rows_sharded_as_a_list_train_as_one(world):
    plain = nn.Sequential(nn.Embedding(5, 4), nn.Linear(4, 4), nn.Linear(4, 5, bias=False))
    plain[2].weight = plain[0].weight
    model, mesh, ids = copy.deepcopy(plain), init_device_mesh("cpu", (2,)), torch.randint(5, (2, 6))
    fully_shard([model[0], model[2]], mesh=mesh)
    fully_shard(model, mesh=mesh)
    for net, batch in ((model, ids[world[0]]), (plain, ids.flatten())):
        optimizer = torch.optim.SGD(net.parameters(), lr=0.3)
        for _ in range(2):
            optimizer.zero_grad()
            F.cross_entropy(net(batch), batch).backward()
            optimizer.step()
    assert_close([p.full_tensor() for p in model.parameters()], list(plain.parameters()))


@pytest.mark.ranks(2)
def test_two_forward_passes_of_a_sharded_model_and_then_two_backward_passes(world):
    plain, batches = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 3)), torch.randn(2, 2, 3, 4)
    model, mesh = copy.deepcopy(plain), init_device_mesh("cpu", (2,))
    for part in (model[0], model[2], model):
        fully_shard(part, mesh=mesh)
    for loss in [model(batch[world[0]]).square().sum() for batch in batches]:
        loss.backward()
    (plain(batches).square().sum() / 2).backward()
    assert_close([p.grad.full_tensor() for p in model.parameters()], [p.grad for p in plain.parameters()])


@pytest.mark.ranks(2)
@pytest.mark.beyond_pytorch("it goes on using the old shards")
def test_sharded_teacher_follows_an_average_assigned_through_data(world):
    plain_student, plain_teacher, x = nn.Linear(4, 3), nn.Linear(4, 3).requires_grad_(False), torch.randn(2, 4)
    mesh = init_device_mesh("cpu", (2,))
    student, teacher = (
        fully_shard(copy.deepcopy(each), mesh=mesh, reshard_after_forward=True)
        for each in (plain_student, plain_teacher)
    )
    outputs = []
    for fast, slow in ((student, teacher), (plain_student, plain_teacher)):
        slow(x)
        for new, old in zip(fast.parameters(), slow.parameters()):
            old.data = old.data * 0.5 + new.data * 0.5
        outputs.append(slow(x))
    assert_close(*outputs)


@pytest.mark.ranks(2)
def test_state_loaded_after_an_evaluation_pass_is_used(world):
    first, second, x = nn.Linear(4, 3), nn.Linear(4, 3), torch.randn(2, 4)
    mesh = init_device_mesh("cpu", (2,))
    model, source = (fully_shard(copy.deepcopy(each), mesh=mesh) for each in (first, second))
    model(x)
    model.load_state_dict(source.state_dict())
    assert_close(model(x), second(x))


@pytest.mark.ranks(2)
@pytest.mark.parametrize("reentrant", [False, True])
def test_adapters_in_frozen_checkpointed_sharded_blocks(world, reentrant):
    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.base, self.adapter = nn.Linear(4, 4).requires_grad_(False), nn.Linear(4, 4)

        def forward(self, x):
            return (self.base(x) + self.adapter(x)).tanh()

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.table, self.blocks = nn.Embedding(5, 4).requires_grad_(False), nn.ModuleList([Block(), Block()])

        def forward(self, ids):
            h = self.table(ids).requires_grad_()
            for block in self.blocks:
                h = checkpoint(block, h, use_reentrant=reentrant)
            return h.square().sum()

    plain, ids = Net(), torch.randint(5, (2, 3))
    model, mesh = copy.deepcopy(plain), init_device_mesh("cpu", (2,))
    for part in (*model.blocks, model):
        fully_shard(part, mesh=mesh)
    model(ids[world[0]]).backward()
    (plain(ids) / 2).backward()
    found = [p.grad.full_tensor() for p in model.parameters() if p.requires_grad]
    assert_close(found, [p.grad for p in plain.parameters() if p.requires_grad])


@pytest.mark.ranks(2)
def test_sharded_blocks_may_pass_a_trained_bias_through_beside_their_result(world):
    class Block(nn.Linear):
        def forward(self, x, bias):
            return (super().forward(x) + bias).tanh(), bias

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.bias, self.blocks = nn.Linear(4, 4), nn.ModuleList(Block(4, 4) for _ in range(3))

        def forward(self, x):
            bias = self.bias(x)
            for block in self.blocks:
                x, bias = block(x, bias)
            return x.square().sum()

    plain, batches = Net(), torch.randn(2, 3, 4)
    model, mesh = copy.deepcopy(plain), init_device_mesh("cpu", (2,))
    for part in (*model.blocks, model):
        fully_shard(part, mesh=mesh)
    model(batches[world[0]]).backward()
    (plain(batches) / 2).backward()
    assert_close([p.grad.full_tensor() for p in model.parameters()], [p.grad for p in plain.parameters()])


@pytest.mark.ranks(2)
def test_sharded_module_may_return_its_parameter_itself(world):
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.mix, self.scale = nn.Linear(4, 4), nn.Parameter(torch.randn(4))

        def forward(self, x):
            return self.mix(x), self.scale

    plain, batches = Net(), torch.randn(2, 3, 4)
    model = fully_shard(copy.deepcopy(plain), mesh=init_device_mesh("cpu", (2,)))
    torch.mul(*model(batches[world[0]])).square().sum().backward()
    (torch.mul(*plain(batches)).square().sum() / 2).backward()
    assert_close([p.grad.full_tensor() for p in model.parameters()], [p.grad for p in plain.parameters()])


@pytest.mark.ranks(2)
def test_sharded_blocks_that_get_an_empty_batch_on_one_rank(world):
    plain, x = nn.Sequential(nn.Linear(4, 4), nn.LayerNorm(4), nn.Linear(4, 3)), torch.randn(3, 4)
    model, mesh = copy.deepcopy(plain), init_device_mesh("cpu", (2,))
    for part in (*model, model):
        fully_shard(part, mesh=mesh)
    model(x[: 3 * world[0]]).square().sum().backward()
    (plain(x).square().sum() / 2).backward()
    assert_close([p.grad.full_tensor() for p in model.parameters()], [p.grad for p in plain.parameters()])


@pytest.mark.ranks(2)
@pytest.mark.parametrize("order", [1, 2, float("inf")])
@pytest.mark.beyond_pytorch("the infinity norm of an empty shard raises")
def test_clipping_sharded_gradients_with_an_empty_shard(world, order):
    plain, batches = nn.Sequential(nn.Linear(4, 3), nn.Linear(3, 1)), torch.randn(2, 3, 4)
    model = fully_shard(copy.deepcopy(plain), mesh=init_device_mesh("cpu", (2,)))
    model(batches[world[0]]).square().sum().backward()
    (plain(batches).square().sum() / 2).backward()
    found, expected = (nn.utils.clip_grad_norm_(net.parameters(), 0.1, order) for net in (model, plain))
    assert_close(found.full_tensor(), expected)
    assert_close([p.grad.full_tensor() for p in model.parameters()], [p.grad for p in plain.parameters()])


@pytest.mark.ranks(2)
@pytest.mark.beyond_pytorch("the weights get no gradients")
def test_sharded_model_trains_after_a_pass_without_gradients_inside_autocast(world):
    plain, x = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 2)), torch.randn(3, 4)
    model, mesh = copy.deepcopy(plain), init_device_mesh("cpu", (2,))
    for part in (*model, model):
        fully_shard(part, mesh=mesh)
    with torch.autocast("cpu"):
        with torch.no_grad():
            model(x)
        loss = model(x).float().square().sum()
    loss.backward()
    plain(x).square().sum().backward()
    assert_close(
        [p.grad.full_tensor() for p in model.parameters()], [p.grad for p in plain.parameters()], atol=0.1, rtol=0.05
    )


@pytest.mark.ranks(2)
def test_reentrant_checkpoints_inside_sharded_blocks(world):
    class Block(nn.Linear):
        def forward(self, x):
            return checkpoint(super().forward, x, use_reentrant=True).tanh()

    plain, batches = nn.Sequential(nn.Linear(4, 4), Block(4, 4), Block(4, 4), Block(4, 4)), torch.randn(2, 3, 4)
    model, mesh = copy.deepcopy(plain), init_device_mesh("cpu", (2,))
    for part in (model[1], model[2], model):
        fully_shard(part, mesh=mesh)
    model(batches[world[0]]).square().sum().backward()
    (plain(batches).square().sum() / 2).backward()
    assert_close([p.grad.full_tensor() for p in model.parameters()], [p.grad for p in plain.parameters()])


@pytest.mark.ranks(2)
def test_residual_added_in_place_outside_a_sharded_block(world):
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.blocks = (
                nn.Linear(4, 4),
                nn.ModuleList(nn.Sequential(nn.Tanh(), nn.Linear(4, 4)) for _ in range(2)),
            )

        def forward(self, x):
            h = self.first(x)
            for block in self.blocks:
                h += block(h)
            return h.square().sum()

    plain, batches = Net(), torch.randn(2, 3, 4)
    model, mesh = copy.deepcopy(plain), init_device_mesh("cpu", (2,))
    for part in (*model.blocks, model):
        fully_shard(part, mesh=mesh)
    model(batches[world[0]]).backward()
    (plain(batches) / 2).backward()
    assert_close([p.grad.full_tensor() for p in model.parameters()], [p.grad for p in plain.parameters()])


@pytest.mark.ranks(2)
def test_sharded_block_with_a_forward_hook_that_uses_its_weights(world):
    plain, batches = nn.Sequential(nn.Linear(4, 4), nn.utils.weight_norm(nn.Linear(4, 4))), torch.randn(2, 3, 4)
    model, mesh = nn.Sequential(nn.Linear(4, 4), nn.utils.weight_norm(nn.Linear(4, 4))), init_device_mesh("cpu", (2,))
    model.load_state_dict(plain.state_dict())
    for part in (model[1], model):
        fully_shard(part, mesh=mesh)
    model(batches[world[0]]).square().sum().backward()
    (plain(batches).square().sum() / 2).backward()
    assert_close([p.grad.full_tensor() for p in model.parameters()], [p.grad for p in plain.parameters()])
