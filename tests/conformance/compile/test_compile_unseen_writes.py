"""A write between the passes changes the gradients that it changes in eager mode, and no others."""

import pytest
import torch
from torch.testing import assert_close


def eagerly(function):
    return function


@torch.library.custom_op("unseen_writes::clear", mutates_args=["x"])
def clear(x: torch.Tensor) -> None:
    x.detach().numpy()[...] = 0


WRITES = {
    "op": lambda t: t.detach().zero_(),
    "data": lambda t: t.data.zero_(),
    "numpy": lambda t: t.detach().numpy().fill(0),
    "other dtype": lambda t: t.data.view(torch.int32).zero_(),
    "custom op": lambda t: clear(t.detach()),
    "compiled": lambda t: torch.compile(lambda u: u.data.mul_(0), backend="eager")(t),
}


@pytest.mark.beyond_pytorch("its min-cut partitioner recomputes from the changed input too")
@pytest.mark.parametrize("how", WRITES)
def test_a_write_between_two_backward_passes_leaves_the_eager_gradient(compile, how):
    def losses(first, second, x):
        return (first * x).sum(), (second * (x + 1)).sum()

    first, second = torch.ones(3, requires_grad=True), torch.ones(3, requires_grad=True)
    x = torch.tensor([0.0, 1.0, 2.0, 3.0])[1:]
    early, late = compile(losses)(first, second, x)
    early.backward(retain_graph=True)
    WRITES[how](x)
    late.backward()
    assert second.grad.tolist() == [2, 3, 4]


@pytest.mark.beyond_pytorch("its min-cut partitioner recomputes from the changed input too")
def test_a_write_through_an_array_that_existed_before_the_call(compile):
    grads = []
    for wrap in (compile, eagerly):
        first, second, x = torch.ones(3, requires_grad=True), torch.ones(3, requires_grad=True), torch.arange(3.0)
        array = x.numpy()
        loss = wrap(lambda a, b, t: (a * t).sum() + (b * (t + 1)).sum())(first, second, x)
        array[:] = 7
        grads.append(torch.autograd.grad(loss, (first, second)))
    assert_close(*grads)


def test_write_through_data_to_a_saved_result_is_seen_as_in_eager(compile):
    def step(w):
        mask = torch.ones_like(w)
        return (w * mask).sum(), mask

    w = torch.ones(2, requires_grad=True)
    out, mask = compile(step)(w)
    mask.data[0] = 0
    out.backward()
    assert w.grad.tolist() == [0, 1]


@pytest.mark.beyond_pytorch("it saves another tensor")
def test_data_assigned_to_a_saved_input_is_seen_as_in_eager(compile):
    w, x = torch.ones(2, requires_grad=True), torch.ones(2)
    out = compile(lambda a, b: (a * b).sum())(w, x)
    x.data = torch.tensor([3.0, 4.0])
    out.backward()
    assert w.grad.tolist() == [3, 4]


@pytest.mark.beyond_pytorch("it saves another tensor")
@pytest.mark.parametrize("when", ["inside", "afterwards"])
def test_data_assigned_to_a_saved_intermediate_is_seen_as_in_eager(compile, when):
    def step(x, w):
        hidden = x.exp()
        loss = (hidden * w).sum()
        if when == "inside":
            hidden.data = hidden.data.sign()
        return loss, hidden

    grads = []
    for wrap in (compile, eagerly):
        inputs = torch.ones(2, requires_grad=True), torch.ones(2, requires_grad=True)
        loss, hidden = wrap(step)(*inputs)
        hidden.data = hidden.data * 3
        grads.append(torch.autograd.grad(loss, inputs))
    assert_close(*grads)


def test_a_write_to_a_saved_input_is_noticed_although_its_data_was_read_first(compile):
    w, x = torch.ones(2, requires_grad=True), torch.ones(2)
    out = compile(lambda a, b: b.data.sum() + (a * b).sum())(w, x)
    x.add_(1)
    with pytest.raises(RuntimeError, match="(?i)in-?.?place"):
        out.backward()


@pytest.mark.beyond_pytorch("its partitioner raises")
def test_custom_backward_may_write_to_a_saved_result(compile):
    class Meter(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            meter = torch.zeros_like(x)
            ctx.save_for_backward(meter)
            ctx.mark_non_differentiable(meter)
            return x * 2, meter

        @staticmethod
        def backward(ctx, grad, _):
            ctx.saved_tensors[0].add_(grad)
            return grad * 2

    x = torch.ones(3, requires_grad=True)
    out, meter = compile(Meter.apply)(x)
    (out * 4).sum().backward()
    assert (x.grad.tolist(), meter.tolist()) == ([8] * 3, [4] * 3)


@pytest.mark.parametrize("recomputed", [False, True])
def test_custom_backward_may_overwrite_a_saved_value_that_only_it_needs_in_eager(compile, recomputed):
    class Square(torch.autograd.Function):
        @staticmethod
        def forward(ctx, a):
            ctx.save_for_backward(a)
            return a * a

        @staticmethod
        def backward(ctx, grad):
            return ctx.saved_tensors[0].mul_(2 * grad)

    def step(x, w):
        h = (x @ w).sin() if recomputed else x @ w
        early = (h + 1).sin()
        return (early + Square.apply(h)).sum()

    x, w = torch.randn(3, 4), torch.randn(4, 4, requires_grad=True)
    assert_close(torch.autograd.grad(compile(step)(x, w), w), torch.autograd.grad(step(x, w), w))
