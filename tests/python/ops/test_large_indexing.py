"""Indexing and sorting at sizes that threads share."""

import math

import numpy as np
import pytest
from side_by_side import agrees, values

import pullback


def positions(lib, size, *shape):
    return lib.tensor((size * np.random.default_rng(1).random(shape) ** 2).astype(np.int64))


@pytest.mark.parametrize("width", [1, 3, 8, 70])
def test_rows_are_gathered_and_scattered(width):
    def scenario(lib):
        x, rows = values(lib, 900, width).requires_grad_(), positions(lib, 900, 20000, 2)[:, 0]
        sent, spread = x[rows - 900] * 2, rows[:, None].expand(-1, width)
        results = [
            x.clone().index_add_(0, rows, sent, alpha=0.5),
            x.clone().scatter_add_(0, spread, sent),
            *(
                x.scatter_reduce(0, spread, sent, how, include_self=own)
                for how in ("amax", "amin")
                for own in (False, True)
            ),
        ]
        return results, lib.autograd.grad(sum(each.square().sum() for each in results), x)

    agrees(scenario)


def test_sums_do_not_depend_on_the_threads():
    rows, terms = positions(pullback, 900, 30000), values(pullback, 30000, 24).float()
    before, sums = pullback.get_num_threads(), []
    try:
        for threads in (1, 2, 7):
            pullback.set_num_threads(threads)
            sums.append(pullback.zeros(900, 24).index_add(0, rows, terms))
    finally:
        pullback.set_num_threads(before)
    assert all(pullback.equal(each, sums[0]) for each in sums)


@pytest.mark.parametrize("how", ["amax", "amin"])
@pytest.mark.parametrize("width", [1, 5])
def test_an_arriving_nan_stays(how, width):
    def scenario(lib):
        sent = lib.tensor([1.0, math.nan, 2.0, -math.inf, 3.0])[:, None].repeat(1, width)
        places = lib.tensor([0, 0, 0, 1, 1])[:, None].expand(-1, width)
        return lib.zeros(3, width).scatter_reduce(0, places, sent, how, include_self=False)

    agrees(scenario)


@pytest.mark.parametrize("name", ["index_add_", "scatter_", "scatter_add_"])
def test_a_bad_index_leaves_the_target_unchanged(name):
    target = pullback.zeros(3)
    with pytest.raises((IndexError, RuntimeError), match="out of bounds"):
        getattr(target, name)(0, pullback.tensor([0, 3]), pullback.ones(2))
    assert not target.any()


@pytest.mark.parametrize("length", [7, 40, 100, 5000])
@pytest.mark.parametrize("dtype", ["float32", "float64", "int64", "uint8"])
def test_sorts_are_stable(dtype, length):
    def scenario(lib):
        x = values(lib, 3, length)
        x[1], x[2, :5] = x[1].round(), lib.tensor([math.nan, -0.0, 0.0, math.inf, -math.inf])
        if "int" in dtype:
            x = (x.nan_to_num(0, 9, -9) * 2.0**59).long()
        x = x.to(getattr(lib, dtype))
        return x.sort(stable=True).indices, x.sort(stable=True, descending=True).indices, x.topk(3).values

    agrees(scenario)


def test_most_of_a_large_transposed_tensor_is_read():
    def scenario(lib):
        x, places = values(lib, 400, 500).t(), positions(lib, 400, 500, 300)
        return x.gather(1, places), x[places[:, 0]]

    agrees(scenario)
