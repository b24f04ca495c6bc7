"""Checks on values fail in compiled code as they do in eager mode."""

import pytest

import pullback
from pullback.nn import functional


def test_a_check_on_computed_values_raises_at_its_call():
    def loss(x):
        with pytest.raises(ValueError, match="negative entries"):
            functional.gaussian_nll_loss(x, x, -x)

    pullback.compile(loss, fullgraph=True)(pullback.ones(3))


def test_an_index_that_is_spoilt_after_the_forward_pass_raises_when_its_graph_runs():
    x, index = pullback.ones(3, requires_grad=True), pullback.tensor([1])
    loss = pullback.compile(lambda t: t[index].sum())(x)
    index.data.fill_(7)
    with pytest.raises(IndexError, match="index 7 is out of bounds"):
        loss.backward()
    index.fill_(1)
    x[index].sum().backward()
    assert x.grad.tolist() == [0, 1, 0]
