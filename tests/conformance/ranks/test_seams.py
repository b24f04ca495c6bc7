"""Random models under random combinations of parallelism, checkpoints, `compile` and autocast get one process's gradients.

SEAM_SEEDS=FIRST:END chooses other cases than the few that run by default. Combinations that are refused are not drawn,
so a case that raises has failed.
"""

import contextlib
import copy
import functools
import os
import random

import pytest
import torch
from dtensor_support import whole
from seam_models import BLOCK_HABITS, WIDTH, Situation, random_stage
from torch.distributed import pipelining
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.parallel import DistributedDataParallel

SEEDS = range(*map(int, os.environ.get("SEAM_SEEDS", "0:150").split(":")))
RANKS = int(os.environ.get("WORLD_SIZE", "1"))
ROWS, MICROBATCHES = 8, 4
# By the number of stages on each rank, and whether the backward pass is split.
SCHEDULES = {
    (1, False): ["GPipe", "1F1B"],
    (1, True): ["ZBH1"],
    (2, False): ["Interleaved1F1B", "LoopedBFS"],
    (2, True): ["InterleavedZeroBubble", "ZBVZeroBubble"],
}
STEP_HABITS = ["plain", "one_pass_for_two", "two_passes_later", "retained", "accumulates", "penalty", "jvp", "inputs"]


@functools.cache
def mesh_of(shape):
    return init_device_mesh("cpu", shape, mesh_dim_names=("pipeline", "replicas", "data", "tensor"))


class Case:
    """What a seed has drawn."""

    def __init__(self, seed):
        rng = self.rng = random.Random(seed * 10 + RANKS)
        torch.manual_seed(seed)
        self.data = rng.choice(["replicated", "sharded", "sharded", "hybrid"])
        shape = [1, 1, 1, 1]
        for factor in [2, 2] if RANKS == 4 else [RANKS]:
            shape[rng.choice([0, 1 if self.data == "hybrid" else 2, 2, 2, 3])] *= factor
        self.mesh = mesh_of(tuple(shape))
        self.replicas = shape[1] * shape[2]
        self.replica = self.mesh.get_local_rank("replicas") * shape[2] + self.mesh.get_local_rank("data")
        self.has_tensor_parallelism = shape[3] > 1 or rng.random() < 0.2
        self.compiles = rng.choice([None, None, "stages", "blocks"])
        self.autocasts = rng.random() < 0.2
        per_rank, splits = rng.randint(1, 2), rng.random() < 0.5
        self.schedule = rng.choice(SCHEDULES[per_rank, splits]) if shape[0] > 1 or rng.random() < 0.2 else None
        self.habit = rng.choice(["plain", "accumulates"] if self.schedule else STEP_HABITS)
        if self.habit == "jvp" and self.has_tensor_parallelism:
            self.habit = "plain"

        checkpoints = [None, None, "plain", "reentrant"]
        if (self.schedule and splits) or self.habit in ("penalty", "jvp", "inputs"):
            checkpoints.pop()
        habits = list(BLOCK_HABITS)
        if self.habit == "jvp":
            habits.remove("clamps_weight")
        self.stages = [random_stage(rng, habits, checkpoints) for _ in range(per_rank * shape[0])]
        self.dtype = torch.float32 if self.autocasts else torch.float64
        for stage in self.stages:
            stage.to(self.dtype)
            for block, kind in zip(stage.blocks, stage.checkpoints):
                if kind and self.data != "replicated":
                    block.habits.discard("is_ignored_by_a_replica")  # That replica would not gather for a second run.
        position, count = self.mesh.get_local_rank("pipeline"), shape[0]
        second = 2 * count - 1 - position if self.schedule == "ZBVZeroBubble" else count + position
        self.own = [position, second][:per_rank]

    def __str__(self):
        names = "data", "has_tensor_parallelism", "schedule", "habit", "compiles", "autocasts"
        blocks = [[*zip((sorted(block.habits) for block in stage.blocks), stage.checkpoints)] for stage in self.stages]
        return f"{self.mesh.shape} { {name: getattr(self, name) for name in names} } {blocks}"

    def parallelize(self, stage, rng):
        mesh = self.mesh
        if self.has_tensor_parallelism:
            plan = {}
            for i in rng.sample(range(len(stage.blocks)), rng.randint(1, len(stage.blocks))):
                plan |= {f"blocks.{i}.up": ColwiseParallel(), f"blocks.{i}.down": RowwiseParallel()}
            parallelize_module(stage, mesh["tensor"], plan)
        if self.compiles == "blocks":
            for block in stage.blocks:
                block.compile()
        if self.data == "replicated":
            size = rng.choice([1e-5, 1e-4, 25])
            stage = DistributedDataParallel(stage, process_group=mesh.get_group("data"), bucket_cap_mb=size)
        else:
            over = mesh["replicas", "data"] if self.data == "hybrid" else mesh["data"]
            inner = [part for block in stage.blocks for part in (block.up, block) if rng.random() < 0.6]
            for part in (*inner, stage):
                fully_shard(part, mesh=over, reshard_after_forward=rng.choice([None, True, False]))
        return torch.compile(stage) if self.compiles == "stages" else stage

    def autocast(self):
        return torch.autocast("cpu", enabled=self.autocasts)


def loss_fn(output, target):
    return (output[0] - target).square().mean() + output[1].mean()


@contextlib.contextmanager
def syncing(stages, on):
    with contextlib.ExitStack() as stack:
        for stage in stages:
            if hasattr(stage, "set_requires_gradient_sync"):
                stage.set_requires_gradient_sync(on)
            elif hasattr(stage, "no_sync") and not on:
                stack.enter_context(stage.no_sync())
        yield


def take_step(case, stages, batches):
    """Leaves the gradients of one replica's two batches, in the way of the case's habit."""

    def forward(x, batch=0):
        Situation.batch = batch
        values = x, x.new_zeros(len(x))
        with case.autocast():
            for stage in stages:
                values = stage(*values)
        return values

    (x, y), (other_x, other_y) = batches
    if case.habit == "one_pass_for_two":
        (loss_fn(forward(x), y) + loss_fn(forward(other_x, 1), other_y)).backward()
    elif case.habit == "two_passes_later":
        for loss in loss_fn(forward(x), y), loss_fn(forward(other_x, 1), other_y):
            loss.backward()
    elif case.habit == "retained":
        output = forward(x)
        loss_fn(output, y).backward(retain_graph=True)
        output[0].sin().mean().backward()
    elif case.habit == "accumulates":
        for batch, (x, y) in enumerate(batches):
            with syncing(stages, batch == 1):
                loss_fn(forward(x, batch), y).backward()
    elif case.habit == "penalty":
        x = x.clone().requires_grad_()
        (slope,) = torch.autograd.grad(loss_fn(forward(x), y), x, create_graph=True)
        slope.square().sum().backward()
    elif case.habit == "jvp":
        output, slope = torch.func.jvp(forward, (x,), (other_x,))
        (loss_fn(output, y) + slope[0].square().mean()).backward()
    else:
        trained = [each for stage in stages for each in stage.parameters() if each.requires_grad]
        loss_fn(forward(x), y).backward(inputs=trained if case.habit == "inputs" else None)


def step_in_microbatches(case, stages, batches):
    """What a pipeline does, in one process and without its scaling."""
    for batch, (x, y) in enumerate(batches[: 1 + (case.habit == "accumulates")]):
        Situation.batch = batch
        for rows, target in zip(x.chunk(MICROBATCHES), y.chunk(MICROBATCHES)):
            values = rows, rows.new_zeros(len(rows))
            with case.autocast():
                for stage in stages:
                    values = stage(*values)
                loss = loss_fn(values, target)
            loss.backward()


def pipeline_step(case, schedule, stages, batches):
    count = 1 + (case.habit == "accumulates")
    for batch, (x, y) in enumerate(batches[:count]):
        Situation.batch = batch
        with syncing(stages, batch == count - 1), case.autocast():
            schedule.step(*((x, x.new_zeros(ROWS)) if 0 in case.own else ()), target=y)


def assert_same_gradients(case, model, reference):
    tolerance = 0.05 if case.autocasts else 1e-9
    pairs = list(zip(model.named_parameters(), reference.parameters(), strict=True))
    # Gathering comes first, so that a rank which fails leaves none waiting.
    found = [None if own.grad is None else whole(own.grad) for (_, own), _ in pairs]
    scale = max(other.grad.abs().max() for _, other in pairs if other.grad is not None)
    for grad, ((name, _), other) in zip(found, pairs):
        assert (grad is None) == (other.grad is None), name
        assert grad is None or (grad - other.grad).abs().max() <= tolerance * scale, name


@pytest.mark.ranks(RANKS if RANKS in (2, 3, 4) else 2)
@pytest.mark.parametrize("seed", SEEDS)
def test_a_random_combination_has_the_gradients_of_one_process(world, seed):
    case = Case(seed)
    print(case)
    draws = [random.Random(case.rng.random()) for _ in case.stages]
    mine = [case.parallelize(copy.deepcopy(case.stages[index]), draws[index]) for index in case.own]
    if case.schedule:
        group, total = case.mesh.get_group("pipeline"), len(case.stages)
        parts = [pipelining.PipelineStage(part, index, total, group=group) for part, index in zip(mine, case.own)]
        kind = getattr(pipelining, "Schedule" + case.schedule)
        schedule = kind(parts[0] if len(parts) == 1 else parts, MICROBATCHES, loss_fn=loss_fn)
    for stage in case.stages:
        stage.checkpoints = [kind if kind == "reentrant" else None for kind in stage.checkpoints]
    optimizers = [torch.optim.SGD(stage.parameters(), lr=0.01) for stage in (*mine, *case.stages)]

    for _ in range(2):
        data = torch.randn(case.replicas, 2, 2, ROWS, WIDTH, dtype=case.dtype)
        for Situation.replica in range(case.replicas):
            (step_in_microbatches if case.schedule else take_step)(case, case.stages, data[Situation.replica])
        for parameter in torch.nn.ModuleList(case.stages).parameters():
            if parameter.grad is not None:
                parameter.grad /= case.replicas * (MICROBATCHES if case.schedule else 1)

        Situation.replica = case.replica
        if case.schedule:
            pipeline_step(case, schedule, mine, data[case.replica])
        else:
            take_step(case, mine, data[case.replica])
        assert_same_gradients(
            case, torch.nn.ModuleList(mine), torch.nn.ModuleList(case.stages[index] for index in case.own)
        )
        for optimizer in optimizers:
            optimizer.step()
            optimizer.zero_grad()
