"""DistributedDataParallel over several and nested passes, and the collectives beside it."""

import copy

import pytest
import torch
import torch.distributed as dist
import torch.distributed.nn.functional as dist_functional
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint


@pytest.mark.ranks(2)
def test_weight_used_only_under_no_sync_is_averaged_by_the_next_pass(world):
    class Net(nn.ModuleList):
        def forward(self, x, which):
            return self[which](x).square().sum()

    plain, batches = Net([nn.Linear(4, 2), nn.Linear(4, 2)]), torch.randn(2, 3, 4)
    model = DistributedDataParallel(copy.deepcopy(plain), find_unused_parameters=True)
    with model.no_sync():
        model(batches[world[0]], 0).backward()
    model(batches[world[0]], 1).backward()
    ((plain(batches, 0) + plain(batches, 1)) / 2).backward()
    assert_close([p.grad for p in model.parameters()], [p.grad for p in plain.parameters()])


@pytest.mark.ranks(2)
@pytest.mark.beyond_pytorch("an internal assertion fails")
def test_static_graph_with_gradient_accumulation(world):
    plain, batches = nn.Linear(4, 2), torch.randn(2, 3, 4)
    model = DistributedDataParallel(copy.deepcopy(plain), static_graph=True)
    for _ in range(2):
        with model.no_sync():
            model(batches[world[0]]).square().sum().backward()
        model(batches[world[0]]).square().sum().backward()
    (plain(batches).square().sum() * 2).backward()
    assert_close([p.grad for p in model.parameters()], [p.grad for p in plain.parameters()])


@pytest.mark.ranks(2)
@pytest.mark.beyond_pytorch("only the first backward pass is averaged")
def test_three_forward_passes_and_then_three_backward_passes_are_all_averaged(world):
    plain, batches = nn.Linear(4, 2), torch.randn(3, 2, 3, 4)
    model = DistributedDataParallel(copy.deepcopy(plain))
    for loss in [model(batch[world[0]]).square().sum() for batch in batches]:
        loss.backward()
    (plain(batches).square().sum() / 2).backward()
    assert_close([p.grad for p in model.parameters()], [p.grad for p in plain.parameters()])


@pytest.mark.ranks(2)
def test_two_forward_passes_through_batch_norm_before_one_backward_pass(world):
    plain, batches = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Tanh()), torch.randn(2, 2, 5, 4)
    model = DistributedDataParallel(copy.deepcopy(plain))
    sum(model(batch[world[0]]).square().sum() for batch in batches).backward()
    (sum(plain(batch).square().sum() for batch in batches.flatten(0, 1)) / 2).backward()
    assert_close([p.grad for p in model.parameters()], [p.grad for p in plain.parameters()], atol=1e-4, rtol=1e-4)


@pytest.mark.ranks(2)
def test_buffer_that_forward_replaces_is_still_taken_from_the_first_rank(world):
    class Net(nn.Linear):
        def forward(self, x):
            self.seen = self.total.item()
            self.total = self.total + x.sum()
            return super().forward(x).sum()

    net = Net(1, 1)
    net.register_buffer("total", torch.zeros(()))
    model = DistributedDataParallel(net)
    for _ in range(3):
        model(torch.tensor([1.0 + world[0]])).backward()
    assert net.seen == 2


@pytest.mark.ranks(2)
def test_target_computed_under_no_grad_between_forward_and_backward_leaves_averaging_on(world):
    net, x = nn.Linear(1, 1, bias=False), torch.tensor([1.0 + world[0]])
    model = DistributedDataParallel(net)
    out = model(x)
    with torch.no_grad():
        model(x)
    out.sum().backward()
    assert net.weight.grad.item() == 1.5


@pytest.mark.ranks(2)
def test_channels_last_weight_is_averaged(world):
    plain = nn.Sequential(nn.Conv2d(2, 3, 2).to(memory_format=torch.channels_last), nn.Flatten())
    batches = torch.randn(2, 1, 2, 3, 3)
    model = DistributedDataParallel(copy.deepcopy(plain))
    x = batches[world[0]]
    model(x.contiguous(memory_format=torch.channels_last) if world[0] else x).square().sum().backward()
    (plain(batches.flatten(0, 1)).square().sum() / 2).backward()
    assert_close([p.grad for p in model.parameters()], [p.grad for p in plain.parameters()])


@pytest.mark.ranks(2)
@pytest.mark.beyond_pytorch("gloo ignores the strides")
def test_broadcast_and_reduce_follow_the_strides_of_a_column(world):
    rank, _ = world
    sent, summed = (torch.arange(6.0).view(3, 2) + 10 * rank for _ in range(2))
    dist.broadcast(sent[:, 0], 0)
    dist.reduce(summed[:, 1], 0)
    assert sent.tolist() == [[i, i + 1 + 10 * rank] for i in (0, 2, 4)]
    assert rank == 1 or summed.tolist() == [[0, 12], [2, 16], [4, 20]]


@pytest.mark.ranks(2)
@pytest.mark.beyond_pytorch("the gradient is wrong")
def test_differentiable_all_gather_takes_a_transposed_gradient(world):
    x, weights = torch.randn(2, 3, requires_grad=True), torch.randn(3, 4)
    (torch.cat(dist_functional.all_gather(x)).t() * weights).sum().backward()
    assert_close(x.grad, 2 * weights.t().chunk(2)[world[0]])


@pytest.mark.ranks(2)
def test_all_gather_of_empty_and_bool_tensors(world):
    empties, flags = [torch.empty(2, 0) for _ in range(2)], [torch.zeros(1, dtype=torch.bool) for _ in range(2)]
    dist.all_gather(empties, torch.empty(2, 0))
    dist.all_gather(flags, torch.tensor([world[0] == 1]))
    assert torch.cat(flags).tolist() == [False, True]


@pytest.mark.ranks(2)
def test_gather_and_reduce_scatter_in_place_in_one_buffer(world):
    rank, _ = world
    whole = torch.full((4,), rank + 1.0)
    dist.all_gather_into_tensor(whole, whole.chunk(2)[rank])
    gathered, terms = whole.tolist(), torch.arange(4.0) * (rank + 1)
    dist.reduce_scatter_tensor(terms.chunk(2)[rank], terms)
    assert gathered == [1, 1, 2, 2]
    assert terms.chunk(2)[rank].tolist() == [6 * rank, 6 * rank + 3]


@pytest.mark.ranks(2)
def test_reentrant_checkpoints_below_a_trained_head_are_averaged(world):
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.block, self.head = nn.Linear(4, 4), nn.Linear(4, 4), nn.Linear(4, 2)

        def forward(self, x):
            return self.head(checkpoint(self.block, self.first(x), use_reentrant=True)).square().sum()

    plain, batches = Net(), torch.randn(2, 3, 4)
    model = DistributedDataParallel(copy.deepcopy(plain))
    model(batches[world[0]]).backward()
    (plain(batches) / 2).backward()
    assert_close([p.grad for p in model.parameters()], [p.grad for p in plain.parameters()])


@pytest.mark.ranks(2)
def test_gradient_penalty_and_frozen_critic_passes_are_averaged(world):
    def train(net, x):
        net.requires_grad_(False)
        net(x.clone().requires_grad_()).sum().backward()
        net.requires_grad_(True)
        x = x.clone().requires_grad_()
        score = net(x).sum()
        (slope,) = torch.autograd.grad(score, x, create_graph=True)
        (score + slope.square().sum()).backward()

    plain, batches = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 1)), torch.randn(2, 3, 4)
    model = DistributedDataParallel(copy.deepcopy(plain))
    train(model, batches[world[0]])
    train(plain, batches)
    assert_close([p.grad for p in model.parameters()], [p.grad / 2 for p in plain.parameters()])


@pytest.mark.ranks(2)
def test_parameters_and_buffers_listed_as_ignored_stay_each_ranks_own(world):
    rank, _ = world

    class Net(nn.Module):
        _ddp_params_and_buffers_to_ignore = ["expert.0", "seen"]

        def __init__(self):
            super().__init__()
            self.shared, self.expert = nn.Parameter(torch.ones(2)), nn.ParameterList([torch.full((2,), rank + 1.0)])
            self.register_buffer("seen", torch.tensor(rank))

        def forward(self, x):
            return (self.shared * self.expert[0] * x).sum()

    net = Net()
    model = DistributedDataParallel(net)
    model(torch.full((2,), 10.0**rank)).backward()
    assert (net.expert[0].tolist(), net.seen.item()) == ([rank + 1] * 2, rank)
    assert net.expert[0].grad.tolist() == [10**rank] * 2
    assert net.shared.grad.tolist() == [10.5] * 2


@pytest.mark.ranks(2)
def test_parameters_to_ignore_can_be_set_through_the_wrapper_class(world):
    net = nn.Linear(2, 1)
    nn.init.constant_(net.bias, world[0])
    DistributedDataParallel._set_params_and_buffers_to_ignore_for_model(net, ["bias"])
    DistributedDataParallel(net)
    assert net.bias.item() == world[0]


@pytest.mark.ranks(2)
@pytest.mark.beyond_pytorch("only the first backward pass is averaged")
def test_second_backward_pass_over_a_retained_graph_is_averaged(world):
    plain, batches = nn.Linear(4, 2), torch.randn(2, 3, 4)
    model = DistributedDataParallel(copy.deepcopy(plain))
    out = model(batches[world[0]])
    out.square().sum().backward(retain_graph=True)
    out.sin().sum().backward()
    ((plain(batches).square().sum() + plain(batches).sin().sum()) / 2).backward()
    assert_close([p.grad for p in model.parameters()], [p.grad for p in plain.parameters()])


@pytest.mark.ranks(2)
def test_pass_through_the_inner_module_stays_local_after_a_step_with_two_forward_passes(world):
    net, x = nn.Linear(1, 1, bias=False), torch.tensor([1.0 + world[0]])
    model = DistributedDataParallel(net)
    (model(x) + model(x)).sum().backward()
    model.zero_grad()
    net(x).sum().backward()
    assert net.weight.grad.item() == 1 + world[0]


@pytest.mark.ranks(2)
def test_layer_shared_by_two_reentrant_checkpoints_is_averaged(world):
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.shared = nn.Linear(4, 4), nn.Linear(4, 4)

        def forward(self, x):
            h = self.first(x)
            for _ in range(2):
                h = checkpoint(self.shared, h, use_reentrant=True).tanh()
            return h.square().sum()

    plain, batches = Net(), torch.randn(2, 3, 4)
    model = DistributedDataParallel(copy.deepcopy(plain), static_graph=True)
    for _ in range(2):
        model(batches[world[0]]).backward()
    plain(batches).backward()
    assert_close([p.grad for p in model.parameters()], [p.grad for p in plain.parameters()])


@pytest.mark.ranks(2)
@pytest.mark.parametrize("reentrant", [False, True])
def test_all_gradients_are_averaged_when_the_last_trained_layer_is_checkpointed(world, reentrant):
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.blocks = nn.Linear(4, 4), nn.ModuleList([nn.Linear(4, 4), nn.Linear(4, 4)])

        def forward(self, x):
            h = self.first(x)
            for block in self.blocks:
                h = checkpoint(block, h, use_reentrant=reentrant).tanh()
            return h.square().sum()

    plain, batches = Net(), torch.randn(2, 3, 4)
    model = DistributedDataParallel(copy.deepcopy(plain))
    model(batches[world[0]]).backward()
    (plain(batches) / 2).backward()
    assert_close([p.grad for p in model.parameters()], [p.grad for p in plain.parameters()])
