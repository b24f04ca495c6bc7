"""Rows that an index picks are read within the loops that use them, and picked again for backward."""

import pytest

import pullback
import pullback.nn.functional as F
from pullback.autograd import grad
from pullback.testing import assert_close

INDEX = pullback.tensor([3, 0, 3, 6, 1, 1, 5, 2, 4, 0, 6, 3])
GATHERS = {
    "rows": lambda table: table[INDEX],
    "from the end": lambda table: table[INDEX - 7],
    "one row": lambda table: table[INDEX[:1]],
    "strided index": lambda table: table.index_select(0, INDEX[1::3]),
    "transposed index": lambda table: table[INDEX.view(3, 4).t()],
    "expanded index": lambda table: table[INDEX[:1].expand(5)],
    "middle axis": lambda table: table[:, INDEX % 3],
    "last axis": lambda table: table[..., INDEX],
    "part of the table": lambda table: table[1:, 1:, 2:11][INDEX % 6],
    "transposed table": lambda table: table.mT[INDEX],
    "computed table": lambda table: (table * 2).sin()[INDEX],
    "embedding": lambda table: F.embedding(INDEX.view(2, 6), table.flatten(1), padding_idx=3),
}
USES = {
    "map": lambda rows: (rows * rows.cos()).sigmoid(),
    "row sum": lambda rows: rows / rows.square().sum(-1, keepdim=True).add(1).sqrt(),
    "total": lambda rows: (rows * 3).exp().sum(),
    "after a product": lambda rows: (rows.tanh() @ rows.new_ones(rows.shape[-1], rows.shape[-1])) * rows,
}


@pytest.mark.parametrize("use", USES)
@pytest.mark.parametrize("gather", GATHERS)
def test_gathers_agree_with_eager_mode(gather, use):
    def function(table):
        return USES[use](GATHERS[gather](table))

    table = pullback.randn(7, 3, 19, dtype=pullback.float64, requires_grad=True)
    compiled, expected = pullback.compile(function), function(table)
    expected_grad = grad(expected.sum(), table)
    for _ in range(2):
        found = compiled(table)
        assert_close((found, grad(found.sum(), table)), (expected, expected_grad))


def messages(keys, values, source, target):
    return (keys[source] + keys[target]).sigmoid() * values[source]


def graph_of(edges, dtype=pullback.float32):
    keys, values = (pullback.randn(50, 32, dtype=dtype, requires_grad=True) for _ in range(2))
    return keys, values, *(pullback.randint(50, (edges,)) for _ in range(2))


@pytest.mark.parametrize("dtype", [pullback.float32, pullback.bfloat16])
def test_messages_along_edges_are_one_loop_with_the_bits_of_eager_mode(dtype):
    arguments = graph_of(5000, dtype)
    stages = dict(pullback.explain(messages)(*arguments).graphs[0].stages)
    assert stages["plan memory"].count("loop") == 1
    assert "5000, 32" not in "".join(line for line in stages["partition"].splitlines() if line.startswith("keep"))
    assert pullback.equal(pullback.compile(messages)(*arguments), messages(*arguments))


def test_a_table_is_written_only_after_its_rows_have_been_read():
    def function(table):
        return table.add_(table[INDEX[:7]] * 2)

    table = pullback.randn(7, 16)
    assert_close(pullback.compile(function)(table.clone()), function(table.clone()))


def test_backward_picks_the_rows_that_the_table_had():
    keys, values, source, target = graph_of(1000)
    results = [function(keys, values, source, target) for function in (messages, pullback.compile(messages))]
    with pullback.no_grad():
        keys.zero_()
    assert_close(*(grad(result.sum(), (keys, values)) for result in results))


def test_a_loop_refuses_an_index_that_is_spoilt_before_the_backward_pass():
    rows, index = pullback.randn(12, 16, requires_grad=True), INDEX.clone()
    loss = pullback.compile(lambda x: pullback.zeros(7, 16).index_add(0, index, x.sin()).square().sum())(rows)
    index.data.fill_(1 << 40)
    with pytest.raises(IndexError, match="out of bounds"):
        loss.backward()


@pytest.mark.parametrize("has_grad", [False, True])
def test_the_gradient_of_a_tied_embedding_is_scattered_into_that_of_the_head(has_grad):
    def loss_of(table):
        return F.cross_entropy(F.linear(F.embedding(INDEX, table).tanh(), table, table[:, 0].detach()), INDEX.flip(0))

    tables = [pullback.linspace(-1, 1, 7 * 16).view(7, 16).clone().requires_grad_() for _ in range(2)]
    for function, table in zip((loss_of, pullback.compile(loss_of)), tables, strict=True):
        for _ in range(2):
            table.grad = pullback.ones(7, 16) if has_grad else None
            function(table).backward()
    assert_close(tables[1].grad, tables[0].grad)
    assert " index_put_(" in dict(pullback.explain(loss_of)(tables[0]).graphs[1].stages)["plan memory"]


@pytest.mark.parametrize("start", [pullback.zeros, pullback.ones])
def test_a_scatter_is_added_to_a_sum_whatever_it_starts_from(start):
    def function(x, rows):
        first = x.sin()
        total = first.cos() + start(7, 16).index_put((INDEX,), rows, accumulate=True)
        return total.mul_(2), first + start(7, 16).index_put((INDEX,), rows * 3, accumulate=True), first

    arguments = pullback.randn(7, 16), pullback.randn(12, 16)
    assert_close(pullback.compile(function)(*arguments), function(*arguments))


def test_an_array_that_changes_between_two_reads_is_read_twice():
    def function(array):
        shared = pullback.from_numpy(array)
        before = shared + 1, shared + 2
        array[-1] = 5
        return *before, shared + 3

    arrays = [pullback.zeros(20_000).numpy() for _ in range(2)]
    assert_close(pullback.compile(function)(arrays[0]), function(arrays[1]))


def test_a_compiled_step_keeps_nothing_for_each_edge():
    def step(*arguments):
        messages(*arguments).sum().backward()

    report = pullback.explain(step)(*graph_of(300_000))
    assert len(report.graphs) == 2
    assert "300000, 32" not in "".join(line for line in report.summary().splitlines() if " saved v" in line)
