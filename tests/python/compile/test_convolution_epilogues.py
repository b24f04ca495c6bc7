"""The loop after a convolution runs on each block of its result, and gives what eager mode gives."""

import pytest

import pullback
import pullback.nn.functional as F
from pullback.autograd import grad
from pullback.testing import assert_close

# The input's shape, the weight's, and the settings. Each reaches another kernel, or another way of cutting the result.
CONVOLUTIONS = {
    "winograd": ((9, 17, 20, 21), (19, 17, 3, 3), {"padding": 1}),
    "strided": ((3, 3, 90, 70), (20, 3, 3, 3), {"stride": 2}),
    "small images": ((13, 30, 5, 5), (130, 30, 1, 1), {}),
    "one image": ((1, 8, 16, 32), (16, 4, 1, 3), {"groups": 2, "padding": (0, 1)}),
    "depthwise": ((2, 19, 50, 33), (38, 1, 3, 3), {"groups": 19}),
}


def with_batch_norm(y, other, statistic):
    return F.hardswish(F.batch_norm(y, statistic, statistic, statistic, statistic))


def added_in_place(y, other, statistic):
    y += other
    return y.relu_()


EPILOGUES = {
    "activation": lambda y, other, statistic: y.relu(),
    "residual": lambda y, other, statistic: (y + other).relu(),
    "in place": added_in_place,
    "batch norm": with_batch_norm,
    "for each image and channel": lambda y, other, statistic: y * other[:, :, :1, :1],
    "other dtypes": lambda y, other, statistic: (y.double() * 3, y > 1),
}


def operands(name, memory_format=pullback.contiguous_format, dtype=pullback.float32):
    pullback.manual_seed(0)
    *shapes, settings = CONVOLUTIONS[name]
    x, w = (pullback.randn(shape, dtype=dtype).contiguous(memory_format=memory_format) for shape in shapes)
    bias = pullback.rand(len(w), dtype=dtype) + 0.5
    return (x, w, bias, pullback.randn_like(F.conv2d(x, w, **settings))), settings


def count_epilogues(function, *inputs):
    return sum(
        dict(graph.stages)["fuse"].count("epilogue over") for graph in pullback.explain(function)(*inputs).graphs
    )


@pytest.mark.parametrize("memory_format", [pullback.contiguous_format, pullback.channels_last], ids=str)
@pytest.mark.parametrize("epilogue", EPILOGUES)
@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_an_epilogue_gives_the_bits_of_eager_mode(name, epilogue, memory_format):
    inputs, settings = operands(name, memory_format)

    def function(x, w, bias, other):
        return EPILOGUES[epilogue](F.conv2d(x, w, bias, **settings), other, bias)

    assert_close(pullback.compile(function)(*inputs), function(*inputs), rtol=0, atol=0)
    assert count_epilogues(function, *inputs) == 1


@pytest.mark.parametrize("dtype", [pullback.float32, pullback.float64], ids=str)
def test_gradients_pass_through_an_epilogue(dtype):
    inputs, settings = operands("strided", dtype=dtype)

    def function(x, w, bias, other):
        return F.silu(F.conv2d(x, w, **settings) * bias[:, None, None] + other)

    for each in inputs:
        each.requires_grad_()
    found, expected = (grad(run(*inputs), inputs, inputs[3]) for run in (pullback.compile(function), function))
    assert_close(found, expected, rtol=1e-4, atol=1e-3)
    assert count_epilogues(function, *inputs) == 1


def test_an_epilogue_that_writes_to_an_input_runs_once_beside_an_infinity():
    (x, w, bias, other), settings = operands("winograd")
    x[4, 0, 3, 3] = float("inf")

    def function(total):
        return total.add_(F.conv2d(x, w, bias, **settings))

    assert_close(pullback.compile(function)(other.clone()), function(other.clone()), rtol=0, atol=1e-3)


@pytest.mark.parametrize("order", ["in the loop", "before the loop"])
def test_a_convolution_reads_its_input_before_that_is_overwritten(order):
    x, w = pullback.randn(3, 8, 40, 40), pullback.randn(8, 8, 3, 3)

    def function(x):
        x = x * 2
        y = F.conv2d(x, w, padding=1)
        if order == "in the loop":
            return x.add_(y)
        x[:, :, 0].mul_(3)
        return y + x

    assert_close(pullback.compile(function)(x), function(x), rtol=0, atol=0)


def test_an_epilogue_follows_changing_sizes():
    w, bias = pullback.randn(6, 3, 3, 3), pullback.rand(6) + 0.5

    def function(x):
        return with_batch_norm(F.conv2d(x, w), None, bias)

    compiled = pullback.compile(function)
    for batch, height, width in [(2, 8, 9), (3, 18, 6), (5, 7, 30), (1, 9, 9), (4, 3, 3), (2, 3, 20)]:
        x = pullback.randn(batch, 3, height, width)
        assert_close(compiled(x), function(x), rtol=0, atol=0)


def test_a_result_with_an_epilogue_can_be_joined_to_others():
    (x, w, bias, other), settings = operands("strided")

    def function(x):
        y = F.conv2d(x, w, bias, **settings)
        return pullback.cat([y.relu(), y, other], 1)

    assert_close(pullback.compile(function)(x), function(x), rtol=0, atol=0)


def test_operands_that_need_a_copy_and_loops_that_reduce_get_no_epilogue():
    (x, w, bias, _), settings = operands("strided")
    for function in (
        lambda x: F.conv2d(x[..., ::2], w, bias, **settings).relu(),
        lambda x: F.conv2d(x, w, bias, **settings).relu().sum(-1),
    ):
        assert_close(pullback.compile(function)(x), function(x))
        assert count_epilogues(function, x) == 0
