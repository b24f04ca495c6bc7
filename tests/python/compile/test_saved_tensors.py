"""What compiled code keeps for backward, and what the user may do in between."""

import pytest

import pullback
import pullback.nn.functional as F
from pullback import nn
from pullback.autograd import grad
from pullback.testing import assert_close
from pullback.utils.checkpoint import checkpoint

both_partitioners = pytest.mark.parametrize("partitioner", ["default", "min_cut"])

SIZES_ONLY = [
    lambda x: x.sum(0) / x.shape[0],
    lambda x: x.reshape(-1)[1:].mean(),
    lambda x: pullback.cat([x, 2 * x]).cumsum(0),
    lambda x: x.t().contiguous() + pullback.zeros_like(x).t(),
    lambda x: F.pad(x, (1, 2)).expand(2, -1, -1).sum(0),
]


@both_partitioners
@pytest.mark.parametrize("function", SIZES_ONLY)
def test_an_input_needed_only_for_its_sizes_is_not_saved_and_may_change(partitioner, function):
    fast = pullback.compile(function, partitioner=partitioner, dynamic=True)
    for shape in [(3, 4), (5, 2)]:
        leaf = pullback.randn(shape, requires_grad=True)
        assert pullback.explain(fast)(leaf).saved_bytes == 0
        x = leaf.clone()
        result = fast(x)
        x.zero_()
        assert_close(grad(result.sum(), leaf), grad(function(leaf).sum(), leaf))


@both_partitioners
def test_a_write_that_eager_mode_allows_is_allowed(partitioner):
    def function(x):
        doubled = x * 2
        return doubled, (doubled + 1).sin() * (doubled + 2).cos()

    leaf = pullback.randn(50, requires_grad=True)
    x = leaf.clone()
    doubled, result = pullback.compile(function, partitioner=partitioner)(x)
    x.zero_(), doubled.zero_()
    assert_close(grad(result.sum(), leaf), grad(function(leaf)[1].sum(), leaf))


@both_partitioners
def test_a_write_to_a_saved_tensor_raises(partitioner):
    def overwrites(x):
        y = x.exp()
        return y.add_(1)

    result = pullback.compile(overwrites, partitioner=partitioner)(pullback.ones(2, requires_grad=True))
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.sum().backward()


def deep_model():
    return nn.Sequential(*(layer for _ in range(8) for layer in (nn.Linear(16, 16), nn.GELU())))


def test_a_lower_budget_saves_less_for_the_same_gradients():
    model, x = deep_model(), pullback.randn(512, 16)
    expected = grad(model(x).sum(), list(model.parameters()))
    saved = [pullback.explain(model, partitioner="default")(x).saved_bytes]
    for budget in (1, 0.5, 0):
        fast = pullback.compile(model, activation_memory_budget=budget)
        saved.append(pullback.explain(fast)(x).saved_bytes)
        assert_close(grad(fast(x).sum(), list(model.parameters())), expected)
    assert saved == sorted(set(saved), reverse=True)
    assert saved[-1] == 4 * (x.numel() + sum(each.numel() for each in model.parameters()))


def test_saved_tensors_are_freed_by_backward_or_with_the_result():
    fast, x = pullback.compile(deep_model()), pullback.randn(4096, 16)
    before = pullback._C._allocated_bytes()
    loss = fast(x).sum()
    assert pullback._C._allocated_bytes() - before == 8 * 4 * x.numel()
    loss.backward()
    assert pullback._C._allocated_bytes() == before
    fast(x)
    assert pullback._C._allocated_bytes() == before


def test_a_pass_for_the_input_and_one_for_the_weight_recompute_once():
    unpacked = []
    x, w = pullback.randn(4, 4, requires_grad=True), pullback.randn(4, 4, requires_grad=True)

    def function(x):
        return x.sin().exp() @ w

    with pullback.autograd.graph.saved_tensors_hooks(lambda t: t, lambda t: unpacked.append(t) or t):
        loss = pullback.compile(function)(x).sum()
    halves = grad(loss, x, retain_graph=True) + grad(loss, w)
    assert_close(halves, grad(function(x).sum(), (x, w)))
    assert len(unpacked) == 2


@pytest.mark.parametrize("reentrant", [False, True])
@pytest.mark.parametrize("outer", [lambda function: function, pullback.compile])
def test_a_compiled_block_may_be_checkpointed(reentrant, outer):
    model, x = deep_model(), pullback.randn(8, 16, requires_grad=True)
    fast = pullback.compile(model)
    outer(lambda x: checkpoint(fast, x * 2, use_reentrant=reentrant).sum())(x).backward()
    assert_close(x.grad, grad(model(x * 2).sum(), x)[0])


def test_hooks_may_return_another_layout():
    x = pullback.randn(3, 4).t().requires_grad_()
    with pullback.autograd.graph.saved_tensors_hooks(lambda t: t.tolist(), pullback.tensor):
        result = pullback.compile(lambda x: x[1:].sin() * x[:-1])(x)
    assert_close(grad(result.sum(), x), grad((x[1:].sin() * x[:-1]).sum(), x))
