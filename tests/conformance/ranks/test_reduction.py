"""Which backward passes reduce, and what reading or writing a gathered parameter does."""

import copy
import types

import pytest
import torch
import torch.distributed as dist
from dtensor_support import MLP, close, mesh, rank, same_grads, same_params, twins  # noqa: F401
from pipelining_support import OnBackward, Part
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.nn.parallel import DistributedDataParallel
from torch.utils.checkpoint import checkpoint

pytestmark = pytest.mark.ranks(2)
KINDS = ["replicated", "sharded"]


def parallel(kind, model):
    """Each child is a bucket or a unit of its own."""
    if kind == "replicated":
        return DistributedDataParallel(model, bucket_cap_mb=1e-6)
    for part in (*model.children(), model):
        fully_shard(part, mesh=init_device_mesh("cpu", (2,)))
    return model


def check_each_ranks_loss(kind, model, loss_of):
    """`loss_of(model, x, rank)` runs on two ranks, and twice in one process."""
    reference, x = copy.deepcopy(model), torch.randn(2, 3, 4)
    loss_of(parallel(kind, model), x[dist.get_rank()].clone(), dist.get_rank()).backward()
    for each in range(2):
        (loss_of(reference, x[each].clone(), each) / 2).backward()
    same_grads(model, reference)


def two_layers(forward):
    return Part(forward, first=nn.Linear(4, 4), second=nn.Linear(4, 4))


@pytest.mark.parametrize("kind", KINDS)
def test_a_rank_whose_pass_reaches_no_parameter_still_takes_part(world, kind):
    def forward(m, x, rank):
        out = m.second(m.first(x))
        return out if rank else x * 2

    check_each_ranks_loss(kind, two_layers(forward), lambda m, x, rank: m(x.requires_grad_(), rank).square().sum())


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("checkpointed", [False, True])
def test_a_frozen_call_between_forward_and_backward_loses_no_gradient(world, kind, checkpointed):
    class Layer(nn.Linear):
        def forward(self, x):
            return checkpoint(super().forward, x, use_reentrant=False) if checkpointed else super().forward(x)

    def loss_of(model, x, _):
        out = model(x)
        with torch.no_grad():
            reference = model.requires_grad_(False)(x * 2)
        model.requires_grad_(True)
        return (out - reference).square().sum()

    check_each_ranks_loss(kind, nn.Sequential(Layer(4, 4), Layer(4, 4)), loss_of)


@pytest.mark.parametrize("kind", KINDS)
def test_a_weight_that_forward_unfreezes_is_trained(world, kind):
    def forward(m, x):
        m.scale.requires_grad_(True)
        return m.first(x) * m.scale

    model = Part(forward, first=nn.Linear(4, 4))
    model.scale = nn.Parameter(torch.ones(4), requires_grad=False)
    check_each_ranks_loss(kind, model, lambda m, x, _: m(x).square().sum())
    assert model.scale.requires_grad


@pytest.mark.parametrize("kind", [*KINDS, "hybrid"])
def test_a_weight_that_is_frozen_for_the_last_microbatch_keeps_its_gradient(rank, kind):
    reference, x = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4)), torch.randn(2, 2, 3, 4)
    reference[1].requires_grad_(False)
    model = copy.deepcopy(reference)
    wrapped = fully_shard(model, mesh=init_device_mesh("cpu", (2, 1))) if kind == "hybrid" else parallel(kind, model)
    for step, is_last in enumerate((False, True)):
        for each in model, reference:
            each.requires_grad_(False)[step].requires_grad_(True)
        if kind == "replicated":
            wrapped.require_backward_grad_sync = is_last
        else:
            (wrapped.set_requires_all_reduce if kind == "hybrid" else wrapped.set_requires_gradient_sync)(is_last)
        wrapped(x[step, rank]).square().sum().backward()
        (reference(x[step]).square().sum() / 2).backward()
    same_grads(model, reference)


def test_replicas_may_be_called_with_weights_that_are_made_from_their_own(world):
    def loss_of(model, x, _):
        doubled = {name: each * 2 for name, each in model.named_parameters()}
        return torch.func.functional_call(model, doubled, (x,)).square().sum()

    check_each_ranks_loss("replicated", nn.Linear(4, 4), loss_of)


def test_a_sharded_weight_that_is_replaced_by_a_plain_one_is_refused(mesh):
    model = fully_shard(nn.Linear(2, 2), mesh=mesh)
    model.bias = nn.Parameter(torch.ones(2))
    with pytest.raises(TypeError, match="'bias' has been replaced"):
        model(torch.ones(2))


@pytest.mark.parametrize("kind", KINDS)
def test_a_force_that_forward_takes_from_an_energy_is_trained(world, kind):
    def forward(m, x):
        (force,) = torch.autograd.grad(m.second(m.first(x).tanh()).square().sum(), x, create_graph=True)
        return force

    check_each_ranks_loss(kind, two_layers(forward), lambda m, x, _: m(x.requires_grad_()).square().sum())


@pytest.mark.parametrize("kind", KINDS)
def test_a_whole_parallel_model_may_be_inside_a_reentrant_checkpoint(world, kind):
    def loss_of(model, x, _):
        return checkpoint(model, x.requires_grad_(), use_reentrant=True).square().sum()

    check_each_ranks_loss(kind, two_layers(lambda m, x: m.second(m.first(x))), loss_of)


def test_replicas_may_run_a_checkpointed_layer_different_numbers_of_times(world):
    def forward(m, x, rank):
        h = m.first(x)
        for _ in range(1 + 2 * rank):
            h = checkpoint(m.second, h, use_reentrant=True).tanh()
        return h

    check_each_ranks_loss("replicated", two_layers(forward), lambda m, x, rank: m(x, rank).square().sum())


def test_a_collective_in_backward_does_not_meet_a_bucket_that_one_rank_starts_early(rank):
    totals = []

    def count():
        totals.append(torch.ones(4))
        dist.all_reduce(totals[-1])

    def forward(m, x, uses_second):
        h = OnBackward.apply(m.first(x), count)
        return m.second(h) if uses_second else h

    check_each_ranks_loss("replicated", two_layers(forward), lambda m, x, each: m(x, each).square().sum())
    assert totals[0].tolist() == [2] * 4


@pytest.mark.parametrize("kind", KINDS)
def test_a_model_may_return_nothing_but_a_parameter_in_an_object(world, kind):
    model = Part(lambda m: types.SimpleNamespace(rows=m.rows), rows=nn.Parameter(torch.randn(3, 4)))
    wrappers = []  # No graph leads to a wrapper here, so something else must keep it.
    check_each_ranks_loss(kind, model, lambda m, x, _: wrappers.append(m) or (m().rows * x).square().sum())


def test_two_wrappers_may_share_parameters(rank):
    model, reference = twins(nn.Sequential(*(nn.Linear(300, 300) for _ in range(3))))
    x = torch.randn(2, 3, 300)
    first, second = (DistributedDataParallel(model, bucket_cap_mb=1e-6) for _ in range(2))
    second(first(x[rank])).square().sum().backward()
    (reference(reference(x)).square().sum() / 2).backward()
    same_grads(model, reference)


def test_replicas_average_parameters_that_were_replaced_after_wrapping(rank):
    model, reference = twins(MLP())
    ddp, x = DistributedDataParallel(model), torch.randn(2, 3, 4)
    model.load_state_dict(copy.deepcopy(reference.state_dict()), assign=True)
    ddp(x[rank]).square().sum().backward()
    (reference(x).square().sum() / 2).backward()
    same_grads(model, reference)


def test_a_hook_on_a_replicated_parameter_sees_its_ranks_own_gradient(rank):
    model, seen = nn.Sequential(nn.Linear(1, 1, bias=False), nn.Linear(1, 1, bias=False)), []
    ddp = DistributedDataParallel(model, bucket_cap_mb=1e-6)
    model[1].weight.register_post_accumulate_grad_hook(lambda p: (dist.barrier(), seen.append(p.grad.item())) and None)
    ddp(torch.tensor([rank + 1.0])).backward()
    assert seen == [pytest.approx((rank + 1) * model[0].weight.item())]


def test_hooks_on_a_shard_see_and_change_its_averaged_gradient(mesh, rank):
    model, reference = twins(MLP())
    fully_shard(model, mesh=mesh)
    for each in model, reference:
        each.up.weight.register_hook(lambda grad: grad * 3)
    x = torch.randn(2, 3, 4)
    model(x[rank]).square().sum().backward()
    (reference(x).square().sum() / 2).backward()
    same_grads(model, reference)


def test_grad_of_a_shard_is_refused_and_not_left_out(mesh):
    model = fully_shard(MLP(), mesh=mesh)
    with pytest.raises(NotImplementedError, match="sharded parameter"):
        torch.autograd.grad(model(torch.ones(4)).sum(), list(model.parameters()), allow_unused=True)


def test_a_step_between_forward_and_backward_is_noticed_in_sharded_weights(mesh):
    model = fully_shard(MLP(), mesh=mesh, reshard_after_forward=True)
    loss = model(torch.ones(4)).sum()
    with torch.no_grad():
        model.down.weight.mul_(2)
    with pytest.raises(RuntimeError, match="inplace"):
        loss.backward()


def test_ranks_that_run_different_sharded_modules_are_refused(rank):
    over = init_device_mesh("cpu", (2,))
    layers = [fully_shard(nn.Linear(4, 4), mesh=over) for _ in range(2)]
    with pytest.raises(RuntimeError, match="same sharded modules"):
        layers[rank](torch.ones(4))


WRITES = {
    "in place": lambda weight: weight.detach().clamp_(-0.1, 0.1),
    "data": lambda weight: weight.data.clamp_(-0.1, 0.1),
    "assigned": lambda weight: setattr(weight, "data", weight.data.clamp(-0.1, 0.1)),
    "numpy": lambda weight: weight.detach().numpy().__imul__(0.5),
}


@pytest.mark.parametrize("how", WRITES)
def test_a_write_to_a_weight_in_forward_reaches_its_shard(mesh, rank, how):
    def forward(m, x):
        WRITES[how](m.layer.weight)
        return m.layer(x)

    model, reference = twins(Part(forward, layer=nn.Linear(4, 3)))
    fully_shard(model, mesh=mesh, reshard_after_forward=True)
    x = torch.randn(2, 3, 4, requires_grad=True)
    model(x[rank]).square().sum().backward()
    (reference(x).square().sum() / 2).backward()
    same_params(model, reference)
    same_grads(model, reference)


@pytest.mark.parametrize("inner", ["first", "second"])
def test_a_write_to_a_weight_that_is_tied_between_units_is_seen_by_both(mesh, inner):
    weight = nn.Parameter(torch.ones(2))
    first, second = Part(lambda m: m.w.data.add_(1).sum(), w=weight), Part(lambda m: m.w * 1, w=weight)
    model = Part(lambda m: (m.first(), m.second())[1], first=first, second=second)
    for part in getattr(model, inner), model:
        fully_shard(part, mesh=mesh)
    assert [model().tolist() for _ in range(2)] == [[2, 2], [3, 3]]


def test_writes_that_differ_between_ranks_are_refused(rank):
    model = fully_shard(nn.Linear(4, 4), mesh=init_device_mesh("cpu", (2,)))
    model.unshard()
    nn.init.constant_(model.weight, rank)
    with pytest.raises(RuntimeError, match="the same on all"):
        model.reshard()


def test_a_weight_that_is_replaced_in_forward_is_refused(mesh):
    model = fully_shard(Part(lambda m: setattr(m, "w", nn.Parameter(m.w * 2)), w=nn.Parameter(torch.ones(2))), mesh=mesh)
    with pytest.raises(RuntimeError, match="cannot be replaced"):
        model()


def test_a_released_weight_follows_its_shard_and_takes_writes(mesh):
    model = fully_shard(Part(lambda m: m.w, w=nn.Parameter(torch.ones(3))), mesh=mesh)
    with torch.no_grad():
        released = model()
        model.w.mul_(2)
        assert (released.tolist(), (released + 1).tolist()) == ([2] * 3, [3] * 3)
        released.add_(5)
        assert model.w.full_tensor().tolist() == [7] * 3


def test_an_interrupt_in_forward_leaves_a_sharded_model_usable(mesh, rank):
    def forward(m, x, stop=False):
        if stop:
            raise KeyboardInterrupt
        return m.layer(x)

    model, reference = twins(Part(forward, layer=nn.Linear(4, 3)))
    fully_shard(model, mesh=mesh)
    x = torch.randn(2, 3, 4)
    with pytest.raises(KeyboardInterrupt):
        model(x, stop=True)
    model(x[rank]).square().sum().backward()
    (reference(x).square().sum() / 2).backward()
    same_grads(model, reference)


def test_weights_are_whole_one_block_at_a_time(mesh):
    model, gathered = nn.Sequential(*(nn.Linear(4, 4) for _ in range(3))), []

    def note(*_):
        gathered.append([type(layer.weight) is torch.Tensor for layer in model])

    for layer in model:
        layer.register_forward_hook(lambda _, __, out: out.register_hook(note) and None)
        fully_shard(layer, mesh=mesh)
    fully_shard(model, mesh=mesh)(torch.ones(4)).sum().backward()
    assert gathered == [[False, False, True], [False, True, False], [True, False, False]]


def test_an_optimizer_that_was_made_before_sharding_is_refused(mesh):
    model = MLP()
    optimizer = torch.optim.SGD(model.parameters(), lr=1)
    fully_shard(model, mesh=mesh)(torch.ones(4)).sum().backward()
    with pytest.raises(RuntimeError, match="after fully_shard"):
        optimizer.step()


def test_zero_grad_clears_what_a_sharded_model_has_yet_to_reduce(mesh, rank):
    model, reference = twins(MLP())
    fully_shard(model, mesh=mesh).set_requires_gradient_sync(False)
    x = torch.randn(2, 3, 4)
    model(x[rank]).sum().backward()
    torch.optim.SGD(model.parameters()).zero_grad()
    model.set_requires_gradient_sync(True)
    model(x[rank]).square().sum().backward()
    (reference(x).square().sum() / 2).backward()
    same_grads(model, reference)
