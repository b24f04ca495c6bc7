"""Other threads see a compiled call's ops as if each had run when it was called."""

from concurrent.futures import ThreadPoolExecutor

import pytest

import pullback


def on_another_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()


both_ways = pytest.mark.parametrize("wrap", [lambda function: function, pullback.compile])


@both_ways
def test_another_thread_sees_results_and_writes_before_the_call_ends(wrap):
    @pullback.compile(fullgraph=True)
    def step(state):
        doubled = state * 2
        first = on_another_thread(wrap(lambda: doubled + 1))
        state.add_(10)
        return first, on_another_thread(wrap(lambda: state + 1))

    assert [each.tolist() for each in step(pullback.ones(2))] == [[3, 3], [12, 12]]


@both_ways
@pytest.mark.parametrize("write", [lambda t: t.fill_(5), lambda t: t.numpy().fill(5)])
def test_another_thread_may_refill_a_buffer_that_has_been_read(wrap, write):
    @pullback.compile
    def step(buffer):
        before = buffer * 2
        on_another_thread(wrap(lambda: write(buffer)))
        return before, buffer * 2

    assert [each.tolist() for each in step(pullback.ones(2))] == [[2, 2], [10, 10]]


@both_ways
@pytest.mark.parametrize("has_grad", [False, True])
def test_a_backward_pass_may_overtake_one_that_is_being_captured(wrap, has_grad):
    weight = pullback.ones(2, requires_grad=True)
    weight.grad = pullback.zeros(2) if has_grad else None

    @pullback.compile
    def step():
        (weight * 2).sum().backward()
        on_another_thread(wrap(lambda: (weight * 3).sum().backward()))
        (weight * 4).sum().backward()

    step()
    assert weight.grad.tolist() == [9, 9]


@pytest.mark.parametrize("shares_graph", [False, True])
def test_backward_passes_on_several_threads_all_reach_a_shared_leaf(shares_graph):
    weight = pullback.ones(600, 600, requires_grad=True)
    loss = pullback.compile(lambda w: ((w + 1) * w).sum())
    shared = loss(weight)

    def work(_):
        for _ in range(20):
            (shared if shares_graph else loss(weight)).backward(retain_graph=True)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert (weight.grad == 3 * 80).all()
