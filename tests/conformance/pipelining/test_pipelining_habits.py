"""Ways of writing stages and steps that a pipeline must follow."""

import copy

import pytest
import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.distributed import pipelining
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.pipelining import (
    PipelineStage,
    Schedule1F1B,
    ScheduleGPipe,
    ScheduleInterleavedZeroBubble,
    ScheduleZBVZeroBubble,
)
from torch.nn.parallel import DistributedDataParallel
from torch.testing import assert_close


@pytest.mark.ranks(2)
@pytest.mark.beyond_pytorch("it scales the accumulated gradient")
def test_two_steps_without_zeroing_add_their_gradients(world):
    rank, plain, x, y = world[0], nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4)), torch.randn(4, 4), torch.randn(4, 4)
    mine = copy.deepcopy(plain[rank])
    schedule = Schedule1F1B(PipelineStage(mine, rank, 2, "cpu"), 2, loss_fn=F.mse_loss)
    for _ in range(2):
        schedule.step(target=y) if rank else schedule.step(x)
        F.mse_loss(plain(x), y).backward()
    assert_close(mine.weight.grad, plain[rank].weight.grad)


@pytest.mark.ranks(2)
@pytest.mark.beyond_pytorch("it reuses the tensors that it receives into")
def test_hook_on_a_stage_input_acts_once_in_every_step(world):
    class Halving(nn.Linear):
        def forward(self, x):
            if x.requires_grad:
                x.register_hook(lambda grad: grad / 2)
            return super().forward(x)

    rank, plain, x, y = world[0], nn.Sequential(nn.Linear(4, 4), Halving(4, 4)), torch.randn(4, 4), torch.randn(4, 4)
    mine = copy.deepcopy(plain[rank])
    schedule = ScheduleGPipe(PipelineStage(mine, rank, 2, "cpu"), 2, loss_fn=F.mse_loss)
    for _ in range(3):
        mine.zero_grad()
        schedule.step(target=y) if rank else schedule.step(x)
    F.mse_loss(plain(x), y).backward()
    assert_close(mine.weight.grad, plain[rank].weight.grad)


@pytest.mark.ranks(2)
def test_auxiliary_loss_travels_beside_the_activations_under_a_split_backward(world):
    class Layer(nn.Linear):
        def forward(self, x, penalty=0):
            h = super().forward(x).tanh()
            return h, penalty + h.square().mean()

    def loss_fn(out, target):
        return F.mse_loss(out[0], target) + out[1]

    rank, plain, x, y = world[0], [Layer(4, 4) for _ in range(4)], torch.randn(4, 4), torch.randn(4, 4)
    mine = {i: copy.deepcopy(plain[i]) for i in (rank, rank + 2)}
    schedule = ScheduleInterleavedZeroBubble(
        [PipelineStage(part, i, 4, "cpu") for i, part in mine.items()], 4, loss_fn=loss_fn
    )
    schedule.step(target=y, return_outputs=False) if rank else schedule.step(x)
    out = (x,)
    for layer in plain:
        out = layer(*out)
    loss_fn(out, y).backward()
    assert_close([part.weight.grad for part in mine.values()], [plain[i].weight.grad for i in mine])


@pytest.mark.ranks(2)
@pytest.mark.beyond_pytorch("its split backward pass skips the averaging")
@pytest.mark.parametrize("kind", ["replicated", "sharded"])
def test_split_backward_averages_over_replicas_in_every_step(world, kind):
    rank, plain, x, y = (
        world[0],
        nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4)),
        torch.randn(2, 4, 4),
        torch.randn(2, 4, 4),
    )
    mesh = init_device_mesh("cpu", (2, 1), mesh_dim_names=("data", "pipe"))
    parts = [copy.deepcopy(part) for part in plain]
    wrapped = [
        DistributedDataParallel(part) if kind == "replicated" else fully_shard(part, mesh=mesh["data"])
        for part in parts
    ]
    stages = [PipelineStage(part, i, 2, "cpu", group=mesh.get_group("pipe")) for i, part in enumerate(wrapped)]
    schedule = ScheduleInterleavedZeroBubble(stages, 2, loss_fn=F.mse_loss)
    for _ in range(2):
        schedule.step(x[rank], target=y[rank])
        schedule.eval(x[rank], target=y[rank])
        F.mse_loss(plain(x), y).backward()
    found = [part.weight.grad.full_tensor() if kind == "sharded" else part.weight.grad for part in parts]
    assert_close(found, [part.weight.grad for part in plain])


@pytest.mark.ranks(2)
@pytest.mark.parametrize("kind", ["replicated", "sharded"])
def test_averaging_may_be_put_off_over_whole_steps(world, kind):
    rank, plain, x, y = world[0], nn.Linear(4, 4), torch.randn(2, 4, 4), torch.randn(2, 4, 4)
    mesh, part = init_device_mesh("cpu", (2, 1), mesh_dim_names=("data", "pipe")), copy.deepcopy(plain)
    wrapped = DistributedDataParallel(part) if kind == "replicated" else fully_shard(part, mesh=mesh["data"])
    stage = PipelineStage(wrapped, 0, 1, "cpu", group=mesh.get_group("pipe"))
    schedule = ScheduleGPipe(stage, 2, loss_fn=lambda out, target: F.mse_loss(out, target) / 2, scale_grads=False)
    for last in (False, True):
        if kind == "sharded":
            wrapped.set_requires_gradient_sync(last)
        else:
            wrapped.require_backward_grad_sync = last
        schedule.step(x[rank], target=y[rank])
        F.mse_loss(plain(x), y).backward()
    assert_close(part.weight.grad.full_tensor() if kind == "sharded" else part.weight.grad, plain.weight.grad)


@pytest.mark.ranks(2)
@pytest.mark.beyond_pytorch("an assertion fails")
def test_training_follows_an_evaluation_under_a_v_schedule(world):
    rank, plain, x, y = (
        world[0],
        nn.Sequential(*(nn.Linear(4, 4) for _ in range(4))),
        torch.randn(4, 4),
        torch.randn(4, 4),
    )
    mine = {i: copy.deepcopy(plain[i]) for i in (rank, 3 - rank)}
    schedule = ScheduleZBVZeroBubble(
        [PipelineStage(part, i, 4, "cpu") for i, part in mine.items()], 4, loss_fn=F.mse_loss
    )
    with torch.no_grad():
        schedule.eval() if rank else schedule.eval(x, target=y)
    schedule.step() if rank else schedule.step(x, target=y)
    F.mse_loss(plain(x), y).backward()
    assert_close([part.weight.grad for part in mine.values()], [plain[i].weight.grad for i in mine])


@pytest.mark.ranks(2)
@pytest.mark.beyond_pytorch("a gradient is missing")
def test_frozen_first_stage_and_an_ignored_output_under_a_split_backward(world):
    class Layer(nn.Linear):
        def forward(self, x, ignored=None):
            h = super().forward(x)
            return h.tanh(), h.exp()

    def loss_fn(out, target):
        return F.mse_loss(out[0], target)

    rank, plain, x, y = world[0], [Layer(4, 4) for _ in range(4)], torch.randn(4, 4), torch.randn(4, 4)
    plain[0].requires_grad_(False), plain[2].requires_grad_(False)
    mine = {i: copy.deepcopy(plain[i]) for i in (rank, rank + 2)}
    schedule = ScheduleInterleavedZeroBubble(
        [PipelineStage(part, i, 4, "cpu") for i, part in mine.items()], 4, loss_fn=loss_fn
    )
    schedule.step(target=y) if rank else schedule.step(x)
    out = (x,)
    for layer in plain:
        out = layer(*out)
    loss_fn(out, y).backward()
    assert_close([part.weight.grad for part in mine.values()], [plain[i].weight.grad for i in mine])


@pytest.mark.ranks(2)
@pytest.mark.beyond_pytorch("it refuses a dictionary")
def test_last_stage_may_return_a_dictionary_for_the_loss(world):
    class Last(nn.Linear):
        def forward(self, x):
            return {"logits": super().forward(x)}

    rank, plain, x, y = world[0], nn.Sequential(nn.Linear(4, 4), Last(4, 4)), torch.randn(4, 4), torch.randn(4, 4)
    mine = copy.deepcopy(plain[rank])
    schedule = ScheduleGPipe(
        PipelineStage(mine, rank, 2, "cpu"), 2, loss_fn=lambda out, target: F.mse_loss(out["logits"], target)
    )
    schedule.step(target=y) if rank else schedule.step(x)
    F.mse_loss(plain(x)["logits"], y).backward()
    assert_close(mine.weight.grad, plain[rank].weight.grad)


@pytest.mark.ranks(2)
@pytest.mark.beyond_pytorch("it expects equal microbatches")
def test_unequal_microbatches_with_a_summed_loss_and_a_loss_keyword(world):
    def loss_fn(out, target, count):
        return (out - target).square().sum() / count

    rank, plain, x, y = world[0], nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4)), torch.randn(7, 4), torch.randn(7, 4)
    mine = copy.deepcopy(plain[rank])
    schedule = Schedule1F1B(PipelineStage(mine, rank, 2, "cpu"), 3, loss_fn=loss_fn, scale_grads=False)
    schedule.step(target=y, loss_kwargs={"count": 7}) if rank else schedule.step(x)
    loss_fn(plain(x), y, 7).backward()
    assert_close(mine.weight.grad, plain[rank].weight.grad)


@pytest.mark.ranks(2)
@pytest.mark.beyond_pytorch("a gradient is wrong")
def test_input_and_keyword_that_require_gradients_get_them_under_a_split_backward(world):
    class Layer(nn.Linear):
        def forward(self, x, shift):
            return (super().forward(x) + shift).tanh()

    rank, plain, x, y = world[0], [Layer(4, 4) for _ in range(2)], torch.randn(4, 4), torch.randn(4, 4)
    group = [dist.new_group([each]) for each in range(2)][rank]
    mine, shifts = copy.deepcopy(plain), [torch.ones(4, 4, requires_grad=True) for _ in range(2)]
    stages = [PipelineStage(part, i, 2, "cpu", group=group) for i, part in enumerate(mine)]
    ScheduleInterleavedZeroBubble(stages, 2, loss_fn=F.mse_loss).step(x, shift=shifts[0], target=y)
    F.mse_loss(plain[1](plain[0](x, shifts[1]), shifts[1]), y).backward()
    assert_close(
        [part.weight.grad for part in mine] + [shifts[0].grad], [part.weight.grad for part in plain] + [shifts[1].grad]
    )


@pytest.mark.ranks(2)
@pytest.mark.beyond_pytorch("it refuses the write")
def test_stages_of_a_v_schedule_may_write_to_inputs_from_other_ranks(world):
    class Layer(nn.Linear):
        def forward(self, x):
            return super().forward(x.relu_() if self.writes else x.relu()).tanh()

    rank, plain, x, y = world[0], nn.Sequential(*(Layer(4, 4) for _ in range(4))), torch.randn(4, 4), torch.randn(4, 4)
    mine = {i: copy.deepcopy(plain[i]) for i in (rank, 3 - rank)}
    for part in plain:
        part.writes = False
    for i, part in mine.items():
        part.writes = i in (1, 3)
    schedule = ScheduleZBVZeroBubble(
        [PipelineStage(part, i, 4, "cpu") for i, part in mine.items()], 4, loss_fn=F.mse_loss
    )
    schedule.step() if rank else schedule.step(x, target=y)
    F.mse_loss(plain(x), y).backward()
    assert_close([part.weight.grad for part in mine.values()], [plain[i].weight.grad for i in mine])


@pytest.mark.ranks(2)
def test_stage_may_send_one_tensor_twice(world):
    class First(nn.Conv2d):
        def forward(self, x):
            h = super().forward(x).contiguous()
            return h, h

    class Last(nn.Conv2d):
        def forward(self, a, b):
            return super().forward(a * b.sin())

    rank, plain, x, y = world[0], [First(2, 2, 1), Last(2, 2, 1)], torch.randn(4, 2, 3, 3), torch.randn(4, 2, 3, 3)
    mine = copy.deepcopy(plain[rank])
    schedule = Schedule1F1B(PipelineStage(mine, rank, 2, "cpu"), 2, loss_fn=F.mse_loss)
    schedule.step(target=y) if rank else schedule.step(x)
    F.mse_loss(plain[1](*plain[0](x)), y).backward()
    assert_close(mine.weight.grad, plain[rank].weight.grad)


@pytest.mark.ranks(2)
@pytest.mark.beyond_pytorch("its tracer fails")
def test_traced_stages_share_a_buffer_and_tables_made_without_gradients(world):
    class Net(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = nn.ModuleList(nn.Linear(4, 4) for _ in range(2))
            self.register_buffer("rates", torch.rand(4), persistent=False)

        def forward(self, x):
            with torch.no_grad():
                table = (torch.arange(x.shape[1])[:, None] * self.rates).cos()
            for layer in self.layers:
                x = layer(x) * table + self.rates
            return x

    rank, plain, x, y = world[0], Net(), torch.randn(4, 3, 4), torch.randn(4, 3, 4)
    pipe = pipelining.pipeline(copy.deepcopy(plain), (x[:2],), split_spec={"layers.1": pipelining.SplitPoint.BEGINNING})
    stage = pipe.build_stage(rank, "cpu")
    schedule = Schedule1F1B(stage, 2, loss_fn=F.mse_loss)
    schedule.step(target=y) if rank else schedule.step(x)
    F.mse_loss(plain(x), y).backward()
    assert_close(stage.submod.get_parameter(f"layers.{rank}.weight").grad, plain.layers[rank].weight.grad)


@pytest.mark.ranks(2)
def test_traced_stages_update_batch_norm_statistics_under_a_split_backward(world):
    rank, x, y = world[0], torch.randn(8, 4), torch.randn(8, 4)
    plain = nn.Sequential(*(nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Tanh()) for _ in range(4)))
    pipe = pipelining.pipeline(
        copy.deepcopy(plain), (x[:4],), split_spec={str(i): pipelining.SplitPoint.BEGINNING for i in (1, 2, 3)}
    )
    stages = [pipe.build_stage(i, "cpu") for i in (rank, rank + 2)]
    schedule = ScheduleInterleavedZeroBubble(stages, 2, loss_fn=F.mse_loss)
    schedule.step(target=y) if rank else schedule.step(x)
    for rows, target in zip(x.chunk(2), y.chunk(2)):
        (F.mse_loss(plain(rows), target) / 2).backward()
    assert_close(stages[0].submod.get_buffer(f"{rank}.1.running_mean"), plain[rank][1].running_mean)
    assert_close(
        stages[0].submod.get_parameter(f"{rank}.0.weight").grad, plain[rank][0].weight.grad, atol=1e-4, rtol=1e-4
    )


@pytest.mark.ranks(2)
@pytest.mark.parametrize("name", ["Interleaved1F1B", "InterleavedZeroBubble"])
def test_loss_injected_by_a_custom_backward_is_scaled_like_the_main_loss(world, name):
    class Inject(torch.autograd.Function):
        @staticmethod
        def forward(ctx, h, penalty):
            return h.clone()

        @staticmethod
        def backward(ctx, grad):
            return grad, torch.ones(())

    class Layer(nn.Linear):
        def forward(self, x):
            h = super().forward(x).tanh()
            return Inject.apply(h, h.square().mean())

    rank, plain, x, y = world[0], nn.Sequential(*(Layer(4, 4) for _ in range(4))), torch.randn(4, 4), torch.randn(4, 4)
    mine = {i: copy.deepcopy(plain[i]) for i in (rank, rank + 2)}
    stages = [PipelineStage(part, i, 4, "cpu") for i, part in mine.items()]
    schedule = getattr(pipelining, "Schedule" + name)(stages, 4, loss_fn=F.mse_loss)
    schedule.step(target=y) if rank else schedule.step(x)
    F.mse_loss(plain(x), y).backward()
    assert_close([part.weight.grad for part in mine.values()], [plain[i].weight.grad for i in mine])
