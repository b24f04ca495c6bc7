"""A backward pass that has been seen before runs no node. It must still notice all that can differ from last time."""

import numpy as np
import pytest

import pullback
from pullback.autograd import grad
from pullback.testing import assert_close


def network(x, w, factor=0.5):
    hidden = (x @ w * factor).tanh()
    return (hidden.sin() * hidden)[:, 1:].exp()


def operands():
    return pullback.randn(4, 3, requires_grad=True), pullback.randn(3, 3, requires_grad=True)


def plain(function, x, w):
    function(x, w).sum().backward()


def with_another_number(function, x, w):
    function(x, w, float(x.detach()[0, 0])).sum().backward()


def with_a_strided_seed(function, x, w):
    function(x, w).backward(pullback.arange(20.0).view(2, 10).t()[3:7])


def with_a_hook(function, x, w):
    w.register_hook(lambda gradient: gradient * 3)
    plain(function, x, w)


def for_one_input(function, x, w):
    w.grad = grad(function(x, w).sum(), w)[0]


def for_an_inner_value(function, x, w):
    inner = x * 2
    x.grad, w.grad = grad(function(inner, w).sum(), [inner, w])


def twice(function, x, w):
    result = function(x, w).sum()
    result.backward(retain_graph=True)
    result.backward()


def over_two_calls(function, x, w):
    (function(x, w) * function(x.cos(), w, 2.0)).sum().backward()


def with_one_tensor_twice(function, x, w):
    function(w, w).sum().backward()


def after_an_unseen_write(function, x, w):
    result = function(x, w)
    w.data.mul_(2)
    result.sum().backward()


def with_shared_memory(function, x, w):
    array = np.arange(24, dtype=np.float32).reshape(8, 3) / 24
    result = function(pullback.from_numpy(array)[2:6], w)
    array *= 2
    result.sum().backward()


def with_the_same_gradient_for_both(function, x, w):
    other = pullback.zeros_like(w, requires_grad=True)
    function(x, w + other).sum().backward()
    other.grad.zero_()


VARIANTS = [
    plain,
    with_another_number,
    with_a_strided_seed,
    with_a_hook,
    for_one_input,
    for_an_inner_value,
    twice,
    over_two_calls,
    with_one_tensor_twice,
    after_an_unseen_write,
    with_shared_memory,
    with_the_same_gradient_for_both,
]


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("whole_step", [False, True])
def test_a_pass_that_differs_from_the_known_one(variant, whole_step):
    def gradients(run, function):
        pullback.manual_seed(0)
        found = []
        for each in (plain, plain, variant, variant, plain):
            x, w = operands()
            run(each, function, x, w)
            found.append((x.grad, w.grad))
        return found

    def run(each, *args):
        each(*args)

    compiled = (pullback.compile(run), network) if whole_step else (run, pullback.compile(network))
    assert_close(gradients(*compiled), gradients(run, network))


def test_a_known_pass_raises_what_the_nodes_would():
    fast = pullback.compile(network)
    plain(fast, *operands())
    x, w = operands()
    result = fast(x, w).sum()
    result.backward()
    with pytest.raises(RuntimeError, match="a second time"):
        result.backward()
    result = fast(x, w).sum()
    w.detach().add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        result.backward()


def test_a_pullback_that_depends_on_values_is_not_replayed():
    fast = pullback.compile(lambda x: x.prod() + x.cumprod(0).sum())
    for values in ([1.0, 2.0, 3.0], [1.0, 2.0, 3.0], [2.0, 0.0, 3.0]):
        x = pullback.tensor(values, requires_grad=True)
        assert_close(grad(fast(x), x), grad(x.prod() + x.cumprod(0).sum(), x))
