"""What each pass of the compiler does to a graph, and that the results stay those of eager mode."""

import copy

import pytest

import pullback
import pullback.nn.functional as F
from pullback import nn
from pullback.autograd import grad
from pullback.testing import assert_close


def steps(function, *args, graph=0):
    return dict(pullback.explain(function)(*args).graphs[graph].stages)["plan memory"]


def test_a_common_subexpression_is_computed_once():
    def function(x, w):
        return (x @ w).tanh() + ((x @ w).tanh() * pullback.ones_like(x)).sin() + (x @ w).tanh() * pullback.ones_like(x)

    listing = steps(function, pullback.randn(4, 4), pullback.randn(4, 4))
    assert [listing.count(f" {op}(") for op in ("matmul", "tanh", "mul")] == [1, 1, 1]


def test_equal_results_do_not_share_memory():
    first, second = pullback.compile(lambda x: (x.sin(), x.sin()))(pullback.ones(3))
    first.zero_()
    assert_close(second, pullback.ones(3).sin())


def test_a_value_that_backward_reads_is_not_merged_with_a_result():
    x = pullback.randn(3, requires_grad=True)
    first, second = pullback.compile(lambda x: (x.sin(), x.sin().square()))(x)
    first.detach().zero_()
    assert_close(grad(second.sum(), x)[0], 2 * x.sin() * x.cos())


@pytest.mark.parametrize("shares_input", [True, False])
def test_products_that_share_a_large_operand_are_merged(shares_input):
    def function(large, *small):
        return [(F.linear(large, each) if shares_input else F.linear(each, large, large[0])).tanh() for each in small]

    tensors = [pullback.randn(rows, 64, dtype=pullback.float64, requires_grad=True) for rows in (64, 2, 3, 4)]
    assert steps(function, *tensors).count(" linear(") == 1
    found, expected = pullback.compile(function)(*tensors), function(*tensors)
    assert_close(found, expected)
    assert_close(
        *(grad(pullback.cat([each.flatten() for each in results]).sum(), tensors) for results in (found, expected))
    )


def test_a_product_accumulates_into_a_gradient():
    layer, x = nn.Linear(24, 20, bias=False), pullback.randn(30, 24)
    expected = grad(layer(x).square().sum(), layer.weight)[0]
    layer.weight.grad = pullback.ones(21, 24)[1:]
    memory = layer.weight.grad.data_ptr()
    assert " + matmul(" in steps(lambda: layer(x).square().sum().backward())
    assert layer.weight.grad.data_ptr() == memory
    assert_close(layer.weight.grad, 1 + expected)


@pytest.mark.parametrize("kind", [pullback.optim.AdamW, pullback.optim.SGD])
def test_each_weight_is_updated_as_soon_as_its_gradient_is_complete(kind):
    def step_of(model):
        optimizer = kind(model.parameters(), lr=0.01)

        def step(x):
            optimizer.zero_grad()
            model(x).square().mean().backward()
            optimizer.step()

        return step

    model = nn.Sequential(nn.Linear(256, 256), nn.Tanh(), nn.Linear(256, 256), nn.Tanh(), nn.Linear(256, 256))
    twin, x = copy.deepcopy(model), pullback.randn(300, 256)
    step, eager_step = step_of(model), step_of(twin)
    step(x), eager_step(x)
    listing = steps(step, x)
    eager_step(x)
    first_update = listing.index(" adam(" if kind is pullback.optim.AdamW else " add_(")
    assert first_update < listing.rindex(" matmul(")
    assert_close(*([(each, each.grad) for each in trained.parameters()] for trained in (model, twin)))


@pytest.mark.parametrize("activation", [F.relu, F.leaky_relu])
def test_only_a_mask_is_saved_for_a_rectifier(activation):
    def function(x):
        return activation(x * x.flip(0).detach().isfinite()).sum(1)

    x = pullback.tensor([[-1.0, 0.0, 2.0, pullback.nan]] * 8, requires_grad=True)
    assert pullback.explain(lambda x: activation(x + 1).sum())(x).saved_bytes == x.numel()
    assert_close(grad(pullback.compile(function)(x).sum(), x), grad(function(x).sum(), x))


def test_a_rectifier_s_result_that_is_written_to_counts_as_in_eager_mode():
    x = pullback.tensor([-2.0, 2.0], requires_grad=True)
    fast = pullback.compile(lambda x: (x + 1).relu())
    assert pullback.explain(fast)(x).saved_bytes == 2
    result = fast(x)
    total = result.sum()
    result.data.copy_(pullback.tensor([1.0, 0.0]))
    del result
    assert grad(total, x)[0].tolist() == [1, 0]
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        fast(x).mul_(2).sum().backward()


def test_a_rectifier_s_result_may_be_made_negative_within_the_call():
    def function(x):
        result = (x + 1).relu()
        result.data.neg_()
        return result.sum()

    x = pullback.ones(2, requires_grad=True)
    assert_close(grad(pullback.compile(function)(x), x), grad(function(x), x))


def test_a_rectifier_with_a_mask_has_second_derivatives():
    def second(function):
        (first,) = grad(function(x), x, create_graph=True)
        return grad(first.square().sum(), x)

    def function(x):
        return (x.sin().relu() + x).exp().sum()

    x = pullback.randn(20, requires_grad=True)
    assert_close(second(pullback.compile(function)), second(function))


def test_a_node_refuses_to_show_a_tensor_of_which_only_a_mask_is_kept():
    node = pullback.compile(lambda x: (x + 1).relu().sum())(pullback.randn(5, requires_grad=True)).grad_fn
    with pytest.raises(RuntimeError, match="only a mask"):
        _ = node.next_functions[0][0]._saved_result


def test_explain_shows_the_sizes_that_are_saved_in_place_of_tensors():
    report = pullback.explain(lambda x: x.sum(0))(pullback.ones(3, 4, requires_grad=True))
    assert report.saved_bytes == 0
    assert "saved the size [3, 4] for sum" in report.summary()


@pytest.mark.parametrize("budget", [0.2, 0.5, 1])
def test_the_budget_holds_at_ten_times_the_first_batch(budget):
    def saved_bytes(explained, rows):
        return explained(pullback.randn(rows, 64, requires_grad=True)).saved_bytes

    model = nn.Sequential(*(layer for _ in range(4) for layer in (nn.Linear(64, 64), nn.GELU()))).requires_grad_(False)
    least, most = (saved_bytes(pullback.explain(model, activation_memory_budget=each), 400) for each in (0, 1))
    explained = pullback.explain(model, activation_memory_budget=budget)
    saved_bytes(explained, 4), saved_bytes(explained, 40)
    assert saved_bytes(explained, 400) <= least + budget * (most - least)
