"""Random programs of views and in-place writes have the derivatives of the same programs written without mutation."""

import random

import numpy as np
import pytest

import pullback as pb
from pullback import func
from pullback.autograd import forward_ad

SHAPE = (2, 3, 4)
STEPS = 14

# Each write, with the function that gives the same values.
WRITES = [
    (lambda x, y: x.add_(y, alpha=2), lambda x, y: x + 2 * y),
    (lambda x, y: x.mul_(y), lambda x, y: x * y),
    (lambda x, y: x.div_(2 + y * y), lambda x, y: x / (2 + y * y)),
    (lambda x, y: x.copy_(y), lambda x, y: y.expand(x.shape)),
    (lambda x, y: x.lerp_(y, 0.25), lambda x, y: x.lerp(y, 0.25)),
    (lambda x, y: x.sin_(), lambda x, y: x.sin()),
    (lambda x, y: x.zero_(), lambda x, y: x * 0),
    (lambda x, y: x.masked_fill_(y > 0.1, 0.5), lambda x, y: x.masked_fill(y > 0.1, 0.5)),
    (lambda x, y: x.cumsum_(-1), lambda x, y: x.cumsum(-1)),
    (lambda x, y: x.__setitem__(..., y), lambda x, y: y.expand(x.shape)),
    (lambda x, y: x[None].__setitem__([0], y), lambda x, y: y.expand(x.shape)),
]


def random_view(rng, shape):
    """A view that suits any tensor of `shape`, whatever its strides, and that repeats no element."""
    if not shape:
        return rng.choice([lambda x: x[None], lambda x: x.view(1, 1), lambda x: x[...]])
    axis, other = rng.randrange(len(shape)), rng.randrange(len(shape))
    start, step = rng.randrange(shape[axis]), rng.randint(1, 2)
    order = rng.sample(range(len(shape)), len(shape))
    views = [
        lambda x: x.select(axis, start),
        lambda x: x.narrow(axis, start, shape[axis] - start),
        lambda x: x[(slice(None),) * axis + (slice(start, None, step),)],
        lambda x: x.permute(order),
        lambda x: x.unsqueeze(axis),
        lambda x: x.squeeze(),
        lambda x: x.unflatten(axis, (2 - shape[axis] % 2, -1)),
        lambda x: x.diagonal(0, axis, other) if axis != other else x.transpose(0, -1),
    ]
    return rng.choice(views)


class Mutating:
    """Runs a program as it is written."""

    def __init__(self):
        self.tensors = []

    def allocate(self, value):
        self.tensors.append(value)

    def view(self, source, view):
        self.tensors.append(view(self.tensors[source]))

    def read(self, name):
        return self.tensors[name]

    def write(self, target, write, operand):
        write[0](self.tensors[target], operand)


class Pure:
    """Keeps each tensor as positions in a flat memory, and replaces the memory at each write."""

    def __init__(self):
        self.memories, self.tensors = [], []

    def allocate(self, value):
        self.tensors.append((len(self.memories), pb.arange(value.numel()).view(value.shape)))
        self.memories.append(value.flatten())

    def view(self, source, view):
        memory, positions = self.tensors[source]
        self.tensors.append((memory, view(positions)))

    def read(self, name):
        memory, positions = self.tensors[name]
        return self.memories[memory].index_select(0, positions.flatten()).view(positions.shape)

    def write(self, target, write, operand):
        memory, positions = self.tensors[target]
        self.memories[memory] = self.memories[memory].index_put((positions,), write[1](self.read(target), operand))


def run(seed, machine, x):
    rng = random.Random(seed)
    loss = 0

    def any_tensor():
        return rng.randrange(len(machine.tensors))

    def snapshot(name):
        """Ops save their operands for backward, which a later write must not reach."""
        return machine.read(name).clone()

    machine.allocate(x * 1)
    machine.allocate(x.permute(2, 0, 1).cos())  # Not contiguous.
    machine.allocate(x.new_ones(SHAPE))  # Has no history until it is written to.
    for _ in range(STEPS):
        name = any_tensor()
        shape = tuple(machine.read(name).shape)
        action = rng.choices(["view", "write", "observe"], [4, 4, 1])[0]
        if action == "view":
            machine.view(name, random_view(rng, shape))
        elif action == "write":
            source = snapshot(any_tensor())
            machine.write(name, rng.choice(WRITES), source.tanh() if source.shape == shape else source.mean())
        else:
            loss = loss + snapshot(name).sin().sum()
    for name in range(len(machine.tensors)):
        value = machine.read(name)
        loss = loss + (value * pb.arange(value.numel(), dtype=x.dtype).view(value.shape).cos()).sin().sum()
    return loss


def reverse(f, x, v):
    x = x.clone().requires_grad_()
    return pb.autograd.grad(f(x), x)[0]


def second_order(f, x, v):
    x = x.clone().requires_grad_()
    return pb.autograd.grad(pb.autograd.grad(f(x), x, create_graph=True), x, v)[0]


def forward(f, x, v):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(f(forward_ad.make_dual(x, v))).tangent


def reverse_over_tangent(f, x, v):
    v = v.clone().requires_grad_()
    return pb.autograd.grad(forward(f, x, v), v)[0]


MODES = {
    "value": lambda f, x, v: f(x),
    "reverse": reverse,
    "second order": second_order,
    "forward": forward,
    "reverse over the tangent": reverse_over_tangent,
    "grad": lambda f, x, v: func.grad(f)(x),
    "jvp": lambda f, x, v: func.jvp(f, (x,), (v,))[1],
    "jvp of grad": lambda f, x, v: func.jvp(func.grad(f), (x,), (v,))[1],
    "grad of jvp": lambda f, x, v: func.grad(lambda y: func.jvp(f, (y,), (v,))[1])(x),
    "vmap of grad": lambda f, x, v: func.vmap(func.grad(f), 1)(pb.stack([x, v], 1)),
    "vmap of jvp": lambda f, x, v: func.vmap(lambda y: func.jvp(f, (y,), (v,))[1])(pb.stack([x, v])),
    "grad of vmap": lambda f, x, v: func.grad(lambda y: func.vmap(f, -1)(y).sum())(pb.stack([x, v], -1)),
}


@pytest.mark.parametrize("mode", MODES)
def test_mutation_changes_no_derivative(mode):
    for seed in range(100):
        x, v = pb.tensor(np.random.default_rng(seed).uniform(-1, 1, (2, *SHAPE))).unbind()
        actual, expected = (
            MODES[mode](lambda y, kind=kind, seed=seed: run(seed, kind(), y), x.clone(), v.clone())
            for kind in (Mutating, Pure)
        )
        np.testing.assert_allclose(actual.numpy(), expected.numpy(), rtol=1e-9, atol=1e-9, err_msg=f"seed {seed}")
