"""Gradients that reach a sharded parameter by other ways than its module's result."""

import copy
import types

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.testing import assert_close


@pytest.mark.ranks(2)
@pytest.mark.parametrize("reshard", [False, True])
@pytest.mark.beyond_pytorch("it reads weights that it has freed")
def test_auxiliary_loss_stored_by_a_sharded_block_joins_the_main_loss(world, reshard):
    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.main, self.router = nn.Linear(4, 4), nn.Linear(4, 2)

        def forward(self, x):
            out = self.main(x)
            self.penalty = self.router(x).square().sum()
            return out

    plain, batches = nn.Sequential(nn.Linear(4, 4), Block()), torch.randn(2, 3, 4)
    model, mesh = copy.deepcopy(plain), init_device_mesh("cpu", (2,))
    for part in (model[1], model):
        fully_shard(part, mesh=mesh, reshard_after_forward=reshard)
    (model(batches[world[0]]).square().sum() + model[1].penalty).backward()
    ((plain(batches.flatten(0, 1)).square().sum() + plain[1].penalty) / 2).backward()
    assert_close([p.grad.full_tensor() for p in model.parameters()], [p.grad for p in plain.parameters()])


@pytest.mark.ranks(2)
def test_sharded_head_whose_stored_loss_is_used_and_whose_output_is_not(world):
    class Head(nn.Linear):
        def forward(self, x):
            out = super().forward(x)
            self.loss = out.square().sum()
            return out.argmax(-1)

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.body, self.head = nn.Linear(4, 4), Head(4, 2)

        def forward(self, x):
            self.head(self.body(x))
            return self.head.loss

    plain, batches = Net(), torch.randn(2, 3, 4)
    model, mesh = copy.deepcopy(plain), init_device_mesh("cpu", (2,))
    for part in (model.head, model):
        fully_shard(part, mesh=mesh, reshard_after_forward=False)
    model(batches[world[0]]).backward()
    (plain(batches.flatten(0, 1)) / 2).backward()
    assert_close([p.grad.full_tensor() for p in model.parameters()], [p.grad for p in plain.parameters()])


@pytest.mark.ranks(2)
def test_sharded_block_that_the_last_microbatch_skips_keeps_its_accumulated_gradient(world):
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.body, self.extra = nn.Linear(4, 4), nn.Linear(4, 4)

        def forward(self, x, with_extra):
            return (self.extra(self.body(x)) if with_extra else self.body(x)).square().sum()

    plain, batches = Net(), torch.randn(2, 2, 3, 4)
    model, mesh = copy.deepcopy(plain), init_device_mesh("cpu", (2,))
    for part in (model.extra, model):
        fully_shard(part, mesh=mesh)
    for batch, last in zip(batches, (False, True)):
        model.set_requires_gradient_sync(last)
        model(batch[world[0]], not last).backward()
        (plain(batch.flatten(0, 1), not last) / 2).backward()
    assert model.extra.weight.grad is not None
    assert_close([p.grad.full_tensor() for p in model.parameters()], [p.grad for p in plain.parameters()])


@pytest.mark.ranks(2)
def test_sharded_gradients_can_be_summed_instead_of_averaged(world):
    plain, batches = nn.Linear(4, 3), torch.randn(2, 3, 4)
    model = fully_shard(copy.deepcopy(plain), mesh=init_device_mesh("cpu", (2,)))
    model.set_gradient_divide_factor(1.0)
    model.set_force_sum_reduction_for_comms(True)
    model(batches[world[0]]).square().sum().backward()
    plain(batches).square().sum().backward()
    assert_close(model.weight.grad.full_tensor(), plain.weight.grad)


@pytest.mark.ranks(2)
def test_hybrid_sharding_can_put_off_the_reduction_between_replicas(world):
    plain, batches = nn.Linear(4, 3), torch.randn(2, 2, 3, 4)
    mesh = init_device_mesh("cpu", (2, 1), mesh_dim_names=("replicas", "shards"))
    model = fully_shard(copy.deepcopy(plain), mesh=mesh)
    for batch, last in zip(batches, (False, True)):
        model.set_requires_all_reduce(last)
        model(batch[world[0]]).square().sum().backward()
    (plain(batches).square().sum() / 2).backward()
    assert_close(model.weight.grad.full_tensor(), plain.weight.grad)


@pytest.mark.ranks(2)
@pytest.mark.beyond_pytorch("it refuses the write")
def test_sharded_block_may_write_to_its_input(world):
    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.shift, self.mix = nn.Parameter(torch.randn(4)), nn.Linear(4, 4)

        def forward(self, x):
            x += self.shift
            return self.mix(x.tanh())

    plain, batches = nn.Sequential(nn.Linear(4, 4), Block()), torch.randn(2, 3, 4)
    model, mesh = copy.deepcopy(plain), init_device_mesh("cpu", (2,))
    for part in (model[1], model):
        fully_shard(part, mesh=mesh)
    model(batches[world[0]]).square().sum().backward()
    (plain(batches.flatten(0, 1)).square().sum() / 2).backward()
    assert model[1].shift.grad is not None
    assert_close([p.grad.full_tensor() for p in model.parameters()], [p.grad for p in plain.parameters()])


@pytest.mark.ranks(2)
def test_sharded_block_whose_only_output_is_its_parameter_gets_a_gradient(world):
    class Prompt(nn.Module):
        def __init__(self):
            super().__init__()
            self.rows = nn.Parameter(torch.randn(2, 4))

        def forward(self):
            return self.rows

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.prompt, self.mix = Prompt(), nn.Linear(4, 4)

        def forward(self, x):
            return self.mix(torch.cat([self.prompt(), x])).square().sum()

    plain, batches = Net(), torch.randn(2, 3, 4)
    model, mesh = copy.deepcopy(plain), init_device_mesh("cpu", (2,))
    for part in (model.prompt, model):
        fully_shard(part, mesh=mesh, reshard_after_forward=False)
    model(batches[world[0]]).backward()
    (sum(map(plain, batches)) / 2).backward()
    assert model.prompt.rows.grad is not None
    assert_close(model.prompt.rows.grad.full_tensor(), plain.prompt.rows.grad)


@pytest.mark.ranks(2)
@pytest.mark.parametrize("nested", [False, True])
@pytest.mark.beyond_pytorch("it reads weights that it has freed")
def test_gradient_penalty_through_a_sharded_model(world, nested):
    def loss_of(net, x):
        x = x.clone().requires_grad_()
        score = net(x).sum()
        (slope,) = torch.autograd.grad(score, x, create_graph=True)
        return score + slope.square().sum()

    plain, batches = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 2)), torch.randn(2, 3, 4)
    model, mesh = copy.deepcopy(plain), init_device_mesh("cpu", (2,))
    for part in (model[0], model[2], model) if nested else (model,):
        fully_shard(part, mesh=mesh)
    loss_of(model, batches[world[0]]).backward()
    (loss_of(plain, batches) / 2).backward()
    assert_close([p.grad.full_tensor() for p in model.parameters()], [p.grad for p in plain.parameters()])


@pytest.mark.ranks(2)
def test_parameter_that_was_sharded_before_is_sharded_from_its_current_values(world):
    shared, x, mesh = nn.Linear(4, 3), torch.randn(2, 4), init_device_mesh("cpu", (2,))
    original = shared.weight
    fully_shard(shared, mesh=mesh)
    other = nn.Linear(4, 3, bias=False)
    with torch.no_grad():
        original.fill_(1)
    other.weight = original
    assert_close(fully_shard(other, mesh=mesh)(x), x.sum(1, keepdim=True).expand(2, 3))


@pytest.mark.ranks(2)
def test_gradient_penalty_with_weights_kept_whole_after_backward(world):
    def loss_of(net, x):
        x = x.clone().requires_grad_()
        score = net(x).sum()
        (slope,) = torch.autograd.grad(score, x, create_graph=True)
        return score + slope.square().sum()

    plain, batches = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 2)), torch.randn(2, 3, 4)
    model = fully_shard(copy.deepcopy(plain), mesh=init_device_mesh("cpu", (2,)), reshard_after_forward=False)
    model.set_reshard_after_backward(False)
    loss_of(model, batches[world[0]]).backward()
    model.reshard()
    (loss_of(plain, batches) / 2).backward()
    assert_close([p.grad.full_tensor() for p in model.parameters()], [p.grad for p in plain.parameters()])


@pytest.mark.ranks(2)
def test_jvp_of_a_sharded_model_with_respect_to_its_input(world):
    plain, x, v = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 2)), torch.randn(2, 3, 4), torch.randn(3, 4)
    model, mesh = copy.deepcopy(plain), init_device_mesh("cpu", (2,))
    for part in (model[0], model):
        fully_shard(part, mesh=mesh)
    out, slope = torch.func.jvp(model, (x[world[0]],), (v,))
    (out - slope.detach()).square().sum().backward()
    out, slope = torch.func.jvp(plain, (x,), (v.expand(2, 3, 4),))
    ((out - slope.detach()).square().sum() / 2).backward()
    assert all(p.grad is not None for p in model.parameters())
    assert_close([p.grad.full_tensor() for p in model.parameters()], [p.grad for p in plain.parameters()])


@pytest.mark.ranks(2)
def test_sharded_block_may_return_its_result_inside_a_plain_object(world):
    class Block(nn.Linear):
        def forward(self, x):
            return types.SimpleNamespace(hidden=super().forward(x))

    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.block, self.head = Block(4, 4), nn.Linear(4, 2)

        def forward(self, x):
            return self.head(self.block(x).hidden).square().sum()

    plain, batches = Net(), torch.randn(2, 3, 4)
    model, mesh = copy.deepcopy(plain), init_device_mesh("cpu", (2,))
    for part in (model.block, model):
        fully_shard(part, mesh=mesh)
    model(batches[world[0]]).backward()
    (plain(batches) / 2).backward()
    assert model.block.weight.grad is not None
    assert_close(model.block.weight.grad.full_tensor(), plain.block.weight.grad)


@pytest.mark.ranks(2)
def test_tied_weights_of_a_sharded_meta_model_stay_tied_when_its_state_is_set(world):
    from torch.distributed.checkpoint.state_dict import StateDictOptions, set_model_state_dict

    def make():
        model = nn.Sequential(nn.Embedding(4, 2), nn.Linear(2, 4, bias=False))
        model[1].weight = model[0].weight
        return model

    plain, ids = make(), torch.tensor([0, 3, 1])
    with torch.device("meta"):
        model = make()
    fully_shard(model, mesh=init_device_mesh("cpu", (2,))).to_empty(device="cpu")
    set_model_state_dict(model, plain.state_dict(), options=StateDictOptions(full_state_dict=True))
    for net in (model, plain):
        F.cross_entropy(net(ids), ids.flip(0)).backward()
    assert_close([p.grad.full_tensor() for p in model.parameters()], [p.grad for p in plain.parameters()])
