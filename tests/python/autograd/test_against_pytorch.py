"""Corners of autograd in which a program must give the same answer on both libraries."""

import pytest
import torch
import torch.utils.checkpoint

import pullback


def cube_of(lib):
    class Cube(lib.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            ctx.save_for_forward(x)
            return x**3

        @staticmethod
        def backward(ctx, grad):
            return 3 * ctx.saved_tensors[0] ** 2 * grad

        jvp = backward

    return Cube.apply


def point(lib):
    return lib.tensor([0.5, -1.5], dtype=lib.float64, requires_grad=True)


def forward_jacobian_of_a_function_with_a_context(lib):
    return lib.autograd.functional.jacobian(cube_of(lib), point(lib), vectorize=True, strategy="forward-mode")


def saved_tensors_are_checked_only_when_read(lib):
    class Ignores(lib.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.save_for_backward(x)
            return x * 2

        @staticmethod
        def backward(ctx, grad):
            return grad * 2

    x = point(lib)
    inner = x.clone()
    out = Ignores.apply(inner)
    inner.add_(1)
    return lib.autograd.grad(out.sum(), x)[0]


def a_node_shows_what_its_function_saved(lib):
    return cube_of(lib)(point(lib)).grad_fn.saved_tensors[0]


def grad_fills_a_retained_gradient(lib):
    x = point(lib)
    middle = x * 2
    middle.retain_grad()
    lib.autograd.grad(middle.square().sum(), x)
    return middle.grad


def shape_changes_in_place_keep_the_history(lib):
    x = point(lib)
    return lib.autograd.grad((x * 2).unsqueeze_(0).t_()[1].sum(), x)[0]


def a_write_under_one_transform_is_seen_by_the_outer(lib):
    return lib.func.jacrev(lib.func.grad(lambda x: x.clone().sin_().mul_(x).sum()))(point(lib).detach())


def linearized(lib):
    x = point(lib).detach()
    return lib.func.linearize(lambda x: x.sin() * x.sum(), x)[1](x * x)


def a_rebound_buffer_returns_to_the_caller(lib):
    class Counter(lib.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("count", lib.zeros(2))

        def forward(self):
            self.count = self.count + 1

    given = {"count": lib.ones(2)}
    lib.func.functional_call(Counter(), given, ())
    return given["count"]


def sparse_indices_are_not_shared_with_the_batch(lib):
    table, ids = lib.nn.Embedding(3, 1, sparse=True), lib.tensor([0, 2])
    table(ids).sum().backward()
    ids.zero_()
    return table.weight.grad.to_dense()


@pytest.mark.parametrize(
    "program",
    [
        forward_jacobian_of_a_function_with_a_context,
        saved_tensors_are_checked_only_when_read,
        a_node_shows_what_its_function_saved,
        grad_fills_a_retained_gradient,
        shape_changes_in_place_keep_the_history,
        a_write_under_one_transform_is_seen_by_the_outer,
        linearized,
        a_rebound_buffer_returns_to_the_caller,
        sparse_indices_are_not_shared_with_the_batch,
    ],
)
def test_same_answer(program):
    torch.testing.assert_close(torch.tensor(program(pullback).tolist()), torch.tensor(program(torch).tolist()))


@pytest.mark.parametrize("lib", [torch, pullback])
def test_a_reentrant_checkpoint_refuses_chosen_inputs(lib):
    x = point(lib)
    out = lib.utils.checkpoint.checkpoint(lib.sin, x, use_reentrant=True)
    with pytest.raises(RuntimeError, match="use_reentrant"):
        lib.autograd.grad(out.sum(), x)


@pytest.mark.parametrize("lib", [torch, pullback])
def test_gradcheck_notices_a_backward_that_cannot_take_none(lib):
    class Brittle(lib.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            ctx.set_materialize_grads(False)
            return x * 2

        @staticmethod
        def backward(ctx, grad):
            if grad is None:
                raise RuntimeError("no gradient")
            return grad * 2

    with pytest.raises(RuntimeError, match="undefined output grads"):
        lib.autograd.gradcheck(Brittle.apply, point(lib))
    assert lib.autograd.gradcheck(Brittle.apply, point(lib), check_undefined_grad=False)


def test_saved_tensor_hooks_outlive_a_dropped_context_manager():
    packed = []
    pullback.autograd.graph.saved_tensors_hooks(lambda t: packed.append(t) or t, lambda t: t).__enter__()
    try:
        point(pullback).sin()
    finally:
        pullback.autograd.graph._installed_hooks.pop().uninstall()
    assert len(packed) == 1
