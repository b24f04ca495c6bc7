"""Deferring ops does not keep memory alive without bound."""

import pullback

MEBIBYTE = 1 << 20


def test_a_loop_lets_go_of_the_batches_that_it_is_done_with():
    peak = 0

    @pullback.compile
    def add_up(batches):
        nonlocal peak
        total = pullback.zeros(MEBIBYTE)
        for batch in batches:
            total += batch
            peak = max(peak, pullback._C._allocated_bytes())
        return total

    array, before = pullback.ones(MEBIBYTE).numpy(), pullback._C._allocated_bytes()
    assert add_up(pullback.tensor(array) for _ in range(80))[0] == 80
    assert peak - before < 120 * MEBIBYTE


def test_a_loop_over_small_batches_is_split_too():
    array = pullback.ones(8192).numpy()
    assert pullback.explain(lambda: sum(pullback.tensor(array)[0] for _ in range(3000)))().graph_count == 2


def test_weights_do_not_split_a_graph():
    weights = [pullback.empty(8 * MEBIBYTE) for _ in range(8)]
    assert pullback.explain(lambda: sum(each[0] for each in weights))().graph_count == 1


def test_a_loss_is_reduced_before_the_next_large_result_is_made():
    def losses(batches, w):
        return pullback.stack([(x @ w).square().sum() for x in batches])

    (graph,) = pullback.explain(losses)(pullback.ones(3, 1024, 2), pullback.ones(2, 512)).graphs
    steps = [line for line in dict(graph.stages)["fuse"].splitlines() if "matmul" in line or " over " in line]
    assert ["matmul" in line for line in steps[:6]] == [True, False] * 3


def test_integer_arithmetic_on_indices_does_not_split_a_graph():
    def step(table, ids):
        rows = (table * 2)[(ids + pullback.arange(2)).clamp(0, 2)]
        return rows.sort().values.max(0).values

    assert pullback.explain(step)(pullback.ones(3, 2, requires_grad=True), pullback.tensor([1, 5])).graph_count == 1
