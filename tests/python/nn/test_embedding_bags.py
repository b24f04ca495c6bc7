"""Bags of embeddings, their sparse gradients, and the optimizers that take those."""

import math

import numpy as np
import pytest
from side_by_side import agrees, fails_alike, values

import pullback

ROWS, WIDTH, COUNT, BAGS = 50, 19, 400, 30


def batch(lib, seed=0):
    rng = np.random.default_rng(seed)
    offsets = np.sort(rng.integers(COUNT, size=BAGS))
    offsets[:2] = 0
    return lib.tensor(rng.integers(ROWS - 5, size=COUNT)), lib.tensor(offsets)


def pooled(lib, table, seed=0, **options):
    ids, offsets = batch(lib, seed)
    return lib.nn.functional.embedding_bag(ids, table, offsets, **options)


@pytest.mark.parametrize("padding", [None, 3, -ROWS])
@pytest.mark.parametrize("layout", ["rows", "columns"])
@pytest.mark.parametrize("mode", ["sum", "mean", "max", "weighted"])
def test_values_and_dense_gradients(mode, layout, padding):
    def scenario(lib):
        table = (values(lib, ROWS, WIDTH) if layout == "rows" else values(lib, WIDTH, ROWS).t()).requires_grad_()
        leaves = [table, values(lib, COUNT, seed=1).requires_grad_()][: 1 + (mode == "weighted")]
        options = {"mode": "sum", "per_sample_weights": leaves[1]} if mode == "weighted" else {"mode": mode}
        result = pooled(lib, table, padding_idx=padding, **options)
        return result, lib.autograd.grad(result.square().sum(), leaves)

    agrees(scenario)


@pytest.mark.parametrize("padding", [None, 3])
@pytest.mark.parametrize("mode", ["sum", "mean", "weighted"])
def test_a_sparse_gradient_has_an_entry_for_each_id(mode, padding):
    def scenario(lib):
        table = values(lib, ROWS, WIDTH).requires_grad_()
        options = {"mode": "sum", "per_sample_weights": values(lib, COUNT)} if mode == "weighted" else {"mode": mode}
        seed = values(lib, BAGS, WIDTH, seed=2)
        pooled(lib, table, sparse=True, padding_idx=padding, **options).backward(seed)
        seed.zero_()
        grad = table.grad
        merged, doubled = grad.coalesce(), grad * 2
        seen = [
            grad.is_coalesced(),
            grad._nnz(),
            grad._indices(),
            grad._values().clone(),
            merged.indices(),
            merged.values(),
        ]
        grad._values().mul_(3)
        return seen, grad.to_dense(), doubled.to_dense()

    agrees(scenario)


@pytest.mark.parametrize("dtype", ["float16", "bfloat16"])
@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_halves_are_rounded_once(mode, dtype):
    table = values(pullback, ROWS, WIDTH).to(getattr(pullback, dtype))
    assert pullback.equal(
        pooled(pullback, table, mode=mode), pooled(pullback, table.float(), mode=mode).to(table.dtype)
    )


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_the_padding_row_is_never_read(mode):
    table = values(pullback, ROWS, WIDTH)
    expected = pooled(pullback, table, mode=mode, padding_idx=3)
    table[3] = math.nan
    assert pullback.equal(pooled(pullback, table, mode=mode, padding_idx=3), expected)


@pytest.mark.parametrize("sparse", [False, True])
def test_second_derivatives_are_those_of_the_spelled_out_sum(sparse):
    ids, offsets = batch(pullback)
    bags = pullback.searchsorted(offsets, pullback.arange(COUNT), right=True) - 1

    def spelled(table, weights):
        return table.new_zeros(BAGS, WIDTH).index_add(0, bags, table[ids] * (weights * (ids != 3))[:, None])

    def fused(table, weights):
        return pooled(pullback, table, mode="sum", per_sample_weights=weights, padding_idx=3, sparse=sparse)

    def derivatives(function):
        leaves = values(pullback, ROWS, WIDTH).requires_grad_(), values(pullback, COUNT, seed=1).requires_grad_()
        first = pullback.autograd.grad(function(*leaves).sin().sum(), leaves, create_graph=True)
        second = pullback.autograd.grad(
            (first[0].to_dense() * leaves[0].detach()).sum() + first[1].square().sum(), leaves
        )
        return [each.to_dense() for each in second]

    pullback.testing.assert_close(derivatives(fused), derivatives(spelled))


@pytest.mark.parametrize("mode", ["sum", "mean", "max"])
def test_transforms_and_compile_agree_with_a_loop(mode):
    def loss(table):
        return pooled(pullback, table, mode=mode, padding_idx=3).square().sum()

    tables = values(pullback, 2, ROWS, WIDTH).requires_grad_()
    (expected,) = pullback.autograd.grad(sum(map(loss, tables)), tables)
    pullback.testing.assert_close(pullback.func.vmap(pullback.func.grad(loss))(tables), expected)
    pullback.testing.assert_close(
        pullback.func.jvp(loss, (tables[0],), (tables[1],))[1], (expected[0] * tables[1]).sum()
    )
    pullback.testing.assert_close(pullback.autograd.grad(sum(map(pullback.compile(loss), tables)), tables)[0], expected)


@pytest.mark.parametrize("mode", ["sum", "max"])
@pytest.mark.parametrize("bad", [-1, ROWS])
def test_an_id_outside_the_table_is_refused(mode, bad):
    with pytest.raises(IndexError, match=f"index {bad} is out of bounds"):
        pullback.nn.functional.embedding_bag(pullback.tensor([[0, bad]]), values(pullback, ROWS, 2), mode=mode)


def test_weights_need_a_sum():
    fails_alike(lambda lib: pooled(lib, values(lib, ROWS, 2), per_sample_weights=values(lib, COUNT)), "mode='sum'")


OPTIMIZERS = [
    ("SparseAdam", {"lr": 0.1}),
    ("SparseAdam", {"lr": 0.1, "betas": (0.5, 0.7), "eps": 0.1, "maximize": True}),
    ("Adagrad", {"lr": 0.1, "lr_decay": 0.2, "initial_accumulator_value": 0.5}),
    ("Adagrad", {"lr": 0.1, "maximize": True}),
    ("SGD", {"lr": 0.01}),
    ("SGD", {"lr": 0.01, "momentum": 0.9, "maximize": True}),
]


@pytest.mark.parametrize("how", ["bag", "compiled bag", "two bags", "rows", "elements", "transposed"])
@pytest.mark.parametrize(("name", "options"), OPTIMIZERS)
def test_optimizers_step_the_named_rows(name, options, how):
    def scenario(lib):
        table = (values(lib, WIDTH, ROWS).t() if how == "transposed" else values(lib, ROWS, WIDTH)).requires_grad_()
        optimizer = getattr(lib.optim, name)([table], **options)

        def step(seed):
            optimizer.zero_grad()
            ids = batch(lib, seed)[0]
            if how == "rows":
                found = lib.nn.functional.embedding(ids, table, sparse=True)
            elif how == "elements":
                found = lib.gather(table, 0, ids.view(-1, 8), sparse_grad=True)
            else:
                found = sum(pooled(lib, table, seed + i, sparse=True) for i in range(1 + (how == "two bags")))
            found.sin().sum().backward()
            optimizer.step()

        run = lib.compile(step) if how == "compiled bag" and lib is pullback else step
        for seed in range(3):
            run(seed)
        state = optimizer.state[table]
        return table, [state[key].to_dense() if key != "step" else float(state[key]) for key in sorted(state)]

    agrees(scenario)


def test_a_step_invalidates_what_was_saved_of_the_table():
    for name, options in OPTIMIZERS:
        table = values(pullback, ROWS, WIDTH).requires_grad_()
        pooled(pullback, table, sparse=True).sum().backward()
        loss = table.square().sum()
        getattr(pullback.optim, name)([table], **options).step()
        with pytest.raises(RuntimeError, match="modified"):
            loss.backward()


def test_a_sparse_momentum_stops_growing():
    table = values(pullback, ROWS, WIDTH).requires_grad_()
    optimizer = pullback.optim.SGD([table], lr=0.5, momentum=0.5)
    pooled(pullback, table, sparse=True).sum().backward()
    for _ in range(60):
        optimizer.step()
    momentum = optimizer.state[table]["momentum_buffer"]
    assert momentum._nnz() < 10 * COUNT
    pullback.testing.assert_close(momentum.to_dense(), 2 * table.grad.to_dense())
