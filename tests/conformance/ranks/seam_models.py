"""Small random models with the habits that wrappers are apt to lose gradients over."""

import types

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

WIDTH = 4
BLOCK_HABITS = [
    "writes_input",
    "stores_loss",
    "returns_object",
    "returns_parameter",
    "has_experts",
    "is_frozen",
    "runs_twice",
    "is_skipped",
    "is_ignored_by_a_replica",
    "is_tied",
    "injects_gradient",
    "clamps_weight",
]


class Situation:
    """What decides a model's path besides its input: which replica runs it, and on which of a step's batches."""

    replica = 0
    batch = 0


class ScaleAndInject(torch.autograd.Function):
    """`x * weight`, whose backward adds a term of its own for the weight, as a load-balancing loss does."""

    @staticmethod
    def forward(x, weight):
        return x * weight

    @staticmethod
    def setup_context(ctx, inputs, output):
        ctx.save_for_backward(*inputs)
        ctx.save_for_forward(*inputs)

    @staticmethod
    def backward(ctx, grad):
        x, weight = ctx.saved_tensors
        return grad * weight, (grad * x).sum(0) + 0.1 * x.mean(0) if ctx.needs_input_grad[1] else None

    @staticmethod
    def jvp(ctx, dx, dweight):
        x, weight = ctx.saved_tensors
        return dx * weight + x * dweight


class Block(nn.Module):
    def __init__(self, habits, hidden):
        super().__init__()
        self.habits = habits
        self.up, self.down = nn.Linear(WIDTH, hidden), nn.Linear(hidden, WIDTH)
        self.shift, self.gain = nn.Parameter(torch.randn(WIDTH) / 4), nn.Parameter(torch.rand(WIDTH) + 0.5)
        self.experts = nn.ModuleList(nn.Linear(WIDTH, WIDTH) for _ in range(2 * ("has_experts" in habits)))
        if "is_frozen" in habits:
            self.up.requires_grad_(False), self.down.requires_grad_(False)

    def forward(self, x):
        habits = self.habits
        if "clamps_weight" in habits:
            self.shift.data.clamp_(-0.2, 0.2)
        x = x.add_(self.shift) if "writes_input" in habits else x + self.shift
        h = self.down(torch.tanh(self.up(x))).to(x.dtype)
        if self.experts:
            h = h + self.experts[Situation.replica % 2](x).sin()
        if "injects_gradient" in habits:
            h = ScaleAndInject.apply(h, self.gain)
        out = x + h
        if "stores_loss" in habits:
            self.loss = (h * self.gain).square().mean()
        if "returns_parameter" in habits:
            return out, self.gain
        return types.SimpleNamespace(hidden=out) if "returns_object" in habits else out


class Stage(nn.Module):
    """Maps activations and an auxiliary loss for each row to the same."""

    def __init__(self, blocks, checkpoints):
        super().__init__()
        self.blocks, self.checkpoints = nn.ModuleList(blocks), checkpoints
        self.scale = nn.Parameter(torch.rand(WIDTH) + 0.5)
        for earlier, block, kind in zip(blocks, blocks[1:], checkpoints[1:]):
            # A replica must not see a write that another has made within the same step, and a checkpoint refuses a
            # write to what it has read.
            is_written = any("clamps_weight" in each.habits and each.shift is earlier.shift for each in blocks)
            if "is_tied" in block.habits and "clamps_weight" not in block.habits and not (kind and is_written):
                block.up.weight, block.shift = earlier.up.weight, earlier.shift

    def forward(self, x, penalty):
        h = x * self.scale
        for block, kind in zip(self.blocks, self.checkpoints):
            if "is_skipped" in block.habits and Situation.batch % 2:
                continue
            for _ in range(1 + ("runs_twice" in block.habits)):
                run = self.call_checkpointed if kind else self.call
                is_ignored = "is_ignored_by_a_replica" in block.habits and Situation.replica == 1
                out, loss = run(block, h.clone() if is_ignored else h, kind)
                if not is_ignored:
                    h, penalty = out, penalty + loss
        return h, penalty

    @staticmethod
    def call(block, h, _=None):
        result = block(h)
        out = result[0] * result[1] if isinstance(result, tuple) else getattr(result, "hidden", result)
        return out, vars(block).pop("loss", h.new_zeros(()))

    def call_checkpointed(self, block, h, kind):
        # A checkpoint's input must keep its value.
        return checkpoint(lambda t: self.call(block, t.clone()), h, use_reentrant=kind == "reentrant")


def random_stage(rng, habits, checkpoints):
    hidden = rng.choice([3, 5, 6])
    blocks = [Block(set(rng.sample(habits, rng.randint(0, 3))), hidden) for _ in range(rng.randint(1, 3))]
    return Stage(blocks, [rng.choice(checkpoints) for _ in blocks])
