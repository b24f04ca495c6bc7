"""Seeded random programs give the same values, gradients and side effects compiled as they do eagerly."""

import contextlib
import random

import pytest
from spellings import NEAR_MISSES, SPELLINGS

import pullback
import pullback.nn.functional as F
from pullback.testing import assert_close
from pullback.utils.checkpoint import checkpoint

UNARY = [pullback.tanh, pullback.sin, pullback.neg, pullback.abs, F.relu, F.silu, pullback.clone, lambda x: x * 0.5 + 1]
BINARY = [pullback.add, pullback.sub, pullback.maximum, lambda a, b: a * b.tanh(), lambda a, b: a.where(b > 0.1, b)]
FOLDS = [pullback.sum, pullback.mean, pullback.amax, pullback.amin, lambda x, *axes: x.square().mean(*axes)]
# A head's loss is computed in float32, which the tolerance for float64 would not allow.
IDIOMS = [each for table in (SPELLINGS, NEAR_MISSES) for op in table if op != "head_loss" for each in table[op]]


class Program:
    """Its choices depend on the seed and on shapes alone, so every run at the same sizes makes the same ones."""

    def __init__(self, seed, inputs, scratch):
        self.rng = random.Random(seed)
        self.values = [*inputs, scratch]
        self.scratch = scratch

    def pick(self):
        return self.values[-1 - min(int(self.rng.expovariate(0.5)), len(self.values) - 1)]

    def fitting(self, x):
        def fits(y):
            return y.dim() <= x.dim() and all(b in (1, a) for a, b in zip(x.shape[::-1], y.shape[::-1], strict=False))

        return self.rng.choice([y for y in self.values if fits(y)] or [x])

    def axis(self, x):
        return self.rng.randrange(x.dim())

    def view(self, x):
        if x.dim() == 0:
            return x[None]
        axis = self.axis(x)
        size = x.shape[axis]
        return self.rng.choice([
            lambda: x.transpose(axis, self.axis(x)),
            lambda: x.narrow(axis, size // 2, size - size // 2),
            lambda: x.select(axis, -1),
            lambda: x[::2],
            lambda: x.flatten(0, axis),
            lambda: x.unflatten(axis, (2, -1)) if size % 2 == 0 else x.unsqueeze(axis),
            lambda: x.chunk(2, axis)[0],
        ])()  # fmt: skip

    def fold(self, x):
        axes = [axis for axis in range(x.dim()) if self.rng.random() < (0.7 if axis == x.dim() - 1 else 0.3)]
        keep = self.rng.random() < 0.7
        folded = self.rng.choice(FOLDS)(x, axes, keep) / 4
        return x - folded if keep and self.rng.random() < 0.5 else folded

    def write(self, x):
        target = self.scratch if self.rng.random() < 0.3 else x * 1
        self.values.append(target)
        while self.rng.random() < 0.4:
            target = self.view(target)
        source = self.fitting(target)
        # A gradient that reaches the scratch tensor would have to survive later writes to it.
        source = source.detach() if self.values[-1] is self.scratch else source
        self.rng.choice([target.add_, target.copy_, target.sub_, lambda _: target.mul_(0.5), lambda _: target.zero_()])(
            source
        )
        return self.values[-1] + 1

    def join(self, x):
        return pullback.cat([x, -x], self.axis(x)) if x.dim() > 0 and x.numel() < 20000 else x

    def product(self, x):
        if x.dim() == 0 or x.shape[-1] > 100:
            return x
        weight = pullback.arange(x.shape[-1] * 9).view(-1, 9).sin().to(x.dtype) / x.shape[-1]
        return x @ weight

    def idiom(self, x):
        if x.dim() == 0 or x.numel() > 2000 or x.shape[-1] == 1:
            return x
        rows = pullback.cat([x, x.cos()], -1).flatten(0, -2) if x.dim() > 1 else pullback.cat([x, x.cos()])[None]
        return self.rng.choice(IDIOMS)(rows[None, :20].tanh(), rows[0].sin())

    def step(self):
        x = self.pick()
        x = x + 0 if x is self.scratch or x._base is self.scratch else x
        return self.rng.choices(
            [
                lambda: self.rng.choice(UNARY)(x),
                lambda: self.rng.choice(BINARY)(x, self.fitting(x) + 0),
                lambda: self.view(x),
                lambda: self.fold(x),
                lambda: self.write(x),
                lambda: self.join(x),
                lambda: self.product(x),
                lambda: self.idiom(x),
                lambda: x.softmax(-1),
                lambda: F.dropout(x, 0.25),
                lambda: x.expand(2, *x.shape) * 1 if x.dim() < 4 else x,
                lambda: x + 1 if x.sum().item() < 1e30 else x,
            ],
            [5, 6, 4, 3, 3, 1, 1, 2, 0.5, 0.5, 0.5, 0.2],
        )[0]()

    def run(self):
        for _ in range(self.rng.randint(3, 30)):
            self.values.append(self.step())
        return [self.values[-1], *self.rng.sample(self.values, 2)]


def outcome(function, shape, dtype):
    pullback.manual_seed(0)
    inputs = [
        pullback.randn(each, dtype=dtype, requires_grad=True) for each in (shape, shape[-1:], (*shape[:-1], 1), shape)
    ]
    scratch = pullback.randn(shape, dtype=dtype)
    results = function(inputs, scratch)
    total = sum((result * result.detach().cos()).sum() for result in results if result.requires_grad)
    grads = pullback.autograd.grad(total, inputs, allow_unused=True) if pullback.is_tensor(total) else ()
    return [result.detach() for result in results], [result.stride() for result in results], scratch, grads


OPTIONS = [{}, {"dynamic": True}, {"partitioner": "default"}, {"activation_memory_budget": 0.3}]


@pytest.mark.parametrize("seed", range(160))
def test_compiled_equals_eager(seed):
    def function(inputs, scratch):
        return Program(seed, inputs, scratch).run()

    compiled = pullback.compile(function, **OPTIONS[seed % 4])
    rng = random.Random(seed)
    # In float32, a rounding can move a value across a kink, so the programs for it are small.
    dtype, sizes = (pullback.float32, [1, 2, 5, 8]) if seed % 3 == 0 else (pullback.float64, [1, 2, 3, 6, 32, 45])
    rank = rng.randint(1, 3)
    shapes = [tuple(rng.choice(sizes) for _ in range(rank)) for _ in range(3)]
    tolerance = 1e-3 if dtype is pullback.float32 else 1e-8
    for shape in [*shapes, shapes[0]]:
        assert_close(outcome(compiled, shape, dtype), outcome(function, shape, dtype), rtol=tolerance, atol=tolerance)


class Scribbler(pullback.autograd.Function):
    """Its backward uses what it saved as scratch space."""

    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.sin()

    @staticmethod
    def backward(ctx, grad):
        return ctx.saved_tensors[0].data.cos_() * grad


def write_unseen(rng, x):
    """Changes the elements of a tensor, without autograd's knowledge."""
    if 0 in x.stride():
        return
    rng.choice([
        lambda: x.data.mul_(0.5),
        lambda: x.data.copy_(x.detach().cos()),
        lambda: x.detach().numpy().fill(0.25),
        lambda: x.data.view(pullback.int64).zero_(),
        lambda: setattr(x, "data", x.detach() * 2) if x._base is None else None,
    ])()  # fmt: skip


class UnrulyProgram(Program):
    """It also writes unseen, raises, and checkpoints blocks whose graphs break at other places in each run."""

    def __init__(self, seed, inputs, scratch, wrap):
        super().__init__(seed, inputs, scratch)
        self.wrap = wrap

    def lookup(self, x):
        flat = x.flatten()
        position = self.rng.choice([0, -1, 0, len(flat)])
        index = self.rng.choice([pullback.tensor([position]), (flat[:1].detach() * 0 + position).long()])
        with contextlib.suppress(IndexError) if self.rng.random() < 0.8 else contextlib.nullcontext():
            return x + flat[index].sum()
        return -x

    def checkpointed(self, x):
        seed, cuts = self.rng.random(), random.Random(self.rng.random())

        def block(start):
            program = Program(seed, [start], pullback.zeros_like(start))
            for _ in range(6):
                program.values.append(program.step())
                if cuts.random() < 0.3:
                    pullback._dynamo.graph_break()
            return program.values[-1] + 0

        return checkpoint(self.rng.choice([block, self.wrap(block)]), x + 0, use_reentrant=False)

    def step(self):
        x = self.pick()
        return self.rng.choices(
            [
                super().step,
                lambda: write_unseen(self.rng, self.rng.choice(self.values)) or x + 0,
                lambda: Scribbler.apply(x if x.is_contiguous() and x._base is not self.scratch else x + 0),
                lambda: self.lookup(x),
                lambda: self.checkpointed(x),
            ],
            [20, 1, 1, 1, 1],
        )[0]()


def unruly_outcome(seed, wrap):
    """All that can be seen after a forward pass, and after two backward passes with writes before each."""
    pullback.manual_seed(0)
    rng = random.Random(seed)
    shape = [rng.choice([2, 3, 6]) for _ in range(rng.randint(1, 3))]
    inputs = [pullback.randn(each, dtype=pullback.float64, requires_grad=True) for each in (shape, shape[-1:], shape)]
    scratch, seen = pullback.randn(shape, dtype=pullback.float64), []

    def forward():
        return UnrulyProgram(seed, inputs, scratch, wrap).run()

    def step(forward):
        results = forward()
        for result in results[:2]:
            write_unseen(rng, rng.choice([*inputs, *results]))
            if result.requires_grad:
                result.backward(result.detach().cos(), retain_graph=True)
        seen.extend(result.detach() for result in results)

    try:
        rng.choice([lambda: step(wrap(forward)), lambda: wrap(step)(forward)])()
    except IndexError:
        seen.append(None)
    except RuntimeError as error:
        if "modified by an inplace operation" not in str(error):
            raise
        return None
    return seen, [(x.detach(), x.grad) for x in inputs], scratch, pullback.rand(())


@pytest.mark.parametrize("seed", range(160))
def test_compiled_equals_eager_around_unseen_writes_errors_and_checkpoints(seed):
    found, expected = (unruly_outcome(seed, wrap) for wrap in (pullback.compile(**OPTIONS[seed % 4]), lambda f: f))
    assert_close(found, expected, rtol=1e-8, atol=1e-8, equal_nan=True)
