"""Schedules that PyTorch lacks, and pipelines over sharded stages."""

import json
import time

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
import torch.nn.functional as F
from dtensor_support import shared_dir, whole  # noqa: F401
from pipelining_support import WIDTH, OnBackward, Part, Pipeline, batch, linear, mlp, randn
from torch import nn
from torch.distributed import pipelining
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.pipelining._backward import stage_backward_input, stage_backward_weight
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint


def with_schedule(world, make):
    run = Pipeline(world, "1F1B")
    run.schedule = make(pipelining.PipelineStage(run.parts[world[0]], world[0], world[1]))
    return run


@pytest.mark.ranks(3)
@pytest.mark.parametrize("name", ["ZBH1", "ZBH2", "Automatic"])
def test_further_schedules_match_one_process(world, name):
    run = with_schedule(world, lambda stage: pipelining.schedules.get_schedule_class(name)(stage, 4, F.mse_loss))
    run.check_steps(*(batch(8) for _ in range(4)))


@pytest.mark.ranks(4)
def test_pipelines_that_communicate_in_their_passes_choose_one_automatic_schedule(world):
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("pp", "tp"))
    index, column = mesh.get_local_rank("pp"), mesh.get_local_rank("tp")

    def forward(module, x):
        if index == 0:
            time.sleep(0.02 * column)
        else:
            dist.all_reduce(torch.ones(1), group=mesh.get_group("tp"))
        return module.body(x)

    stage = pipelining.PipelineStage(Part(forward, body=linear()), index, 2, "cpu", group=mesh.get_group("pp"))
    schedule = pipelining.schedules.ScheduleAutomatic(stage, 8, F.mse_loss, memory_limit=8)
    x, target = batch(8)
    for _ in range(3):
        schedule.step(target=target) if index else schedule.step(x)
    dist.all_gather_object(chosen := [None] * 4, schedule._executor.schedule().csv())
    assert len(set(chosen)) == 1


@pytest.mark.ranks(2)
def test_a_schedule_from_a_file_runs_and_is_drawn(world, tmp_path, shared_dir):
    (tmp_path / "own.csv").write_text("0F0,0F1,0F2,0F3,0B1,0B0,0B3,0B2\n1F0,1F1,1I1,1I0,1F2,1F3,1W0,1B3,1B2,1W1\n")
    run = with_schedule(world, lambda stage: pipelining.ScheduleFromCSV(stage, tmp_path / "own.csv", F.mse_loss))
    run.check_steps(batch(8))
    run.schedule.save_timeline(f"{shared_dir}/step.svg", f"{shared_dir}/step.json")
    dist.barrier()
    with open(f"{shared_dir}/step.json") as trace:
        assert sum(event["ph"] == "X" for event in json.load(trace)["traceEvents"]) == 18


@pytest.mark.ranks(2)
def test_a_stage_may_write_to_its_input(world):
    make_part = lambda i, n: nn.Sequential(nn.ReLU(inplace=i > 0), linear())
    Pipeline(world, "ZBVZeroBubble", make_part).check_steps(batch(8))


@pytest.mark.ranks(4)
@pytest.mark.parametrize("schedule", ["1F1B", "ZBVZeroBubble"])
@pytest.mark.parametrize("kind", ["sharded", "sharded_checkpoint", "tensor", "tensor_compiled", "dtensors_between"])
def test_stages_on_a_second_mesh_dim(world, schedule, kind):
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("pp", "other"))
    other = mesh["other"]

    def make_part(index, count):
        if kind == "sharded_checkpoint":
            return Part(lambda m, x: checkpoint(lambda x: (x @ m.w).tanh(), x, use_reentrant=False), w=nn.Parameter(randn(WIDTH, WIDTH)))
        return mlp()

    def wrap(part):
        if kind.startswith("sharded"):
            return fully_shard(part, mesh=other)
        plan = {"0": ColwiseParallel(), "2": RowwiseParallel(use_local_output=kind != "dtensors_between")}
        parallelize_module(part, other, plan)
        return torch.compile(part) if kind == "tensor_compiled" else part

    loss_fn = lambda output, target: F.mse_loss(whole(output), target)
    run = Pipeline((mesh.get_local_rank("pp"), 2), schedule, make_part, loss_fn=loss_fn, group=mesh.get_group("pp"), wrap=wrap)
    for data in batch(16), batch(16):
        run.step(*(t.chunk(2)[other.get_local_rank()] if kind.startswith("sharded") else t for t in data))
        run.reference_step(*data)
    for i in run.owned:
        assert_close([whole(p.grad) for p in run.parts[i].parameters()], [p.grad for p in run.reference[i].parameters()])


@pytest.mark.ranks(2)
def test_a_traced_model_with_tied_weights_gets_their_whole_gradient(world):
    def forward(m, tokens):
        hidden = m.body(m.table(tokens).flatten(0, 1))
        return F.linear(hidden, m.table.weight).view(tokens.shape[0], tokens.shape[1], -1)

    model = Part(forward, table=nn.Embedding(7, WIDTH).double(), body=mlp())
    tokens, target = torch.randint(7, (8, 5)), randn(8, 5, 7)
    (expected,) = torch.autograd.grad(F.mse_loss(model(tokens), target), model.table.weight)
    pipe = pipelining.pipeline(model, (tokens[:4, :3],), split_spec={"body.2": pipelining.SplitPoint.BEGINNING})
    stage = pipe.build_stage(world[0], "cpu")
    schedule = pipelining.ScheduleZBH1(stage, 4, F.mse_loss)
    schedule.step(tokens) if stage.is_first else schedule.step(target=target)
    if stage.is_first:
        assert_close(stage.submod.table.weight.grad, expected)


def halves(function, x, w):
    grads, pending = stage_backward_input([function.apply(x, w).sum()], None, [x], [w])
    stage_backward_weight([w], pending)
    return grads[0]


@pytest.mark.ranks(2)
def test_a_function_that_adds_to_a_buffer_of_its_own_runs_in_one_half(world):
    class AddsByItself(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x, w: x * w)

        @staticmethod
        def backward(ctx, grad):
            total.add_(grad)
            return grad, None

    total = torch.zeros(2)
    halves(AddsByItself, *(torch.ones(2, requires_grad=True) for _ in range(2)))
    assert total.tolist() == [1, 1]


@pytest.mark.ranks(2)
def test_zeros_in_place_of_an_unwanted_gradient_are_not_taken_for_it(world):
    class Pads(torch.autograd.Function):
        forward = staticmethod(lambda ctx, x, w: x + 3 * w)
        backward = staticmethod(lambda ctx, grad: (grad, 3 * grad if ctx.needs_input_grad[1] else 0 * grad))

    x, w = (torch.ones(2, requires_grad=True) for _ in range(2))
    assert (halves(Pads, x, w).tolist(), w.grad.tolist()) == ([1, 1], [3, 3])


@pytest.mark.ranks(2)
def test_a_stage_may_reuse_its_buffer_for_its_own_ranks_next_stage_and_for_the_result(world):
    def reusing():
        return Part(lambda m, x: m.buffer.copy_(x + 1), buffer=torch.zeros(1, 2))

    rank, x = world[0], torch.arange(8.0).view(4, 2)
    stages = [pipelining.PipelineStage(reusing(), index, 4) for index in (rank, 3 - rank)]
    output = pipelining.ScheduleZBVZeroBubble(stages, 4).eval(*([] if rank else [x]))
    assert rank or output.tolist() == (x + 4).tolist()


@pytest.mark.ranks(2)
def test_a_step_scales_what_a_backward_adds_to_grad_by_itself_and_keeps_the_tensor(world):
    def forward(m, x):
        return OnBackward.apply(m.layer(x), lambda: m.extra.grad.add_(1))

    rank, part = world[0], Part(forward, layer=nn.Linear(2, 2), extra=nn.Parameter(torch.ones(1)))
    part.extra.grad = buffer = torch.full((1,), 10.0)
    schedule = pipelining.Schedule1F1B(pipelining.PipelineStage(part, rank, 2), 4, loss_fn=F.mse_loss)
    schedule.step(target=torch.ones(4, 2)) if rank else schedule.step(torch.ones(4, 2))
    assert part.extra.grad is buffer and buffer.item() == 11


@pytest.mark.ranks(2)
def test_a_checkpoint_refuses_different_weights_of_two_stages_under_one_name(world, shared_dir):
    stage = pipelining.PipelineStage(nn.Linear(2, 2), world[0], 2)
    dcp.save(stage.submod.state_dict(), checkpoint_id=shared_dir)
    nn.init.constant_(stage.submod.bias, world[0])
    with pytest.raises(ValueError, match="named 'bias'"):
        dcp.save(stage.submod.state_dict(), checkpoint_id=shared_dir)
