"""Things that eager programs do around their steps, which compiled ones must survive."""

import pytest

import pullback
from pullback import nn
from pullback.testing import assert_close
from pullback.utils.checkpoint import checkpoint


def assert_as_eager(case, **options):
    results = []
    for wrap in (lambda function: function, pullback.compile(**options)):
        pullback.manual_seed(0)
        results.append(case(wrap))
    assert_close(results[1], results[0])


@pytest.mark.parametrize("partitioner", ["min_cut", "default"])
def test_backward_sees_data_that_was_swapped_back(partitioner):
    def case(wrap):
        weight, x = (pullback.randn(8, requires_grad=True) for _ in range(2))

        def binarised(x):
            real, weight.data = weight.data, weight.data.sign()
            y = (x * weight).sum()
            weight.data = real
            return y

        return pullback.autograd.grad(wrap(binarised)(x), x)

    assert_as_eager(case, partitioner=partitioner)


@pytest.mark.parametrize("clears", [False, True])
def test_training_goes_on_after_a_bad_first_batch(clears):
    def case(wrap):
        table = nn.Embedding(4, 3)
        optimizer = pullback.optim.AdamW(table.parameters())

        @wrap
        def step(ids):
            if clears:
                optimizer.zero_grad()
            table(ids).sum().backward()
            optimizer.step()

        with pytest.raises(IndexError):
            step(pullback.tensor([7]))
        step(pullback.tensor([1]))
        return table.weight

    assert_as_eager(case)


def test_a_reentrant_checkpoint_needs_no_graph_break():
    def case(wrap):
        x = pullback.randn(3, requires_grad=True)
        wrap(lambda: checkpoint(pullback.sin, x, use_reentrant=True).sum().backward())()
        return x.grad

    assert_as_eager(case, fullgraph=True)


def test_floats_are_summed_to_bool():
    assert_as_eager(lambda wrap: wrap(lambda x: (x + x).sum(-1, dtype=pullback.bool))(pullback.randn(2, 4)))
