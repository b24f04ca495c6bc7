"""Seeded random programs give the same values, gradients and side effects compiled as they do eagerly."""

import random

import pytest

import pullback
import pullback.nn.functional as F
from pullback.testing import assert_close

UNARY = [pullback.tanh, pullback.sin, pullback.neg, pullback.abs, F.relu, F.silu, pullback.clone, lambda x: x * 0.5 + 1]
BINARY = [pullback.add, pullback.sub, pullback.maximum, lambda a, b: a * b.tanh(), lambda a, b: a.where(b > 0.1, b)]
FOLDS = [pullback.sum, pullback.mean, pullback.amax, pullback.amin, lambda x, *axes: x.square().mean(*axes)]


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
                lambda: x.softmax(-1),
                lambda: F.dropout(x, 0.25),
                lambda: x.expand(2, *x.shape) * 1 if x.dim() < 4 else x,
                lambda: x + 1 if x.sum().item() < 1e30 else x,
            ],
            [5, 6, 4, 3, 3, 1, 1, 0.5, 0.5, 0.5, 0.2],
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
