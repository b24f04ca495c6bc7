"""Compiled code calls a fused op where a program spells one out, unless that would change what the program sees."""

import math

import pytest
from spellings import NEAR_MISSES, SPELLINGS, attention, first_row_hidden

import pullback
import pullback.nn.functional as F
from pullback.autograd import grad
from pullback.testing import assert_close


def cases(table):
    return [
        pytest.param(op, each, id=f"{op}-{i}") for op, functions in table.items() for i, each in enumerate(functions)
    ]


def operands(dtype=pullback.float64):
    pullback.manual_seed(0)
    return [pullback.randn(shape, dtype=dtype, requires_grad=True) for shape in [(2, 5, 8), (8,)]]


def calls(op, function):
    return f" {op}(" in dict(pullback.explain(function)(*operands()).graphs[0].stages)["fuse"]


def derivatives(function, dtype):
    inputs = operands(dtype)
    result = function(*inputs)
    first = grad(result.sin().sum(), inputs, create_graph=True, materialize_grads=True)
    second = grad(sum(each.sin().sum() for each in first), inputs, materialize_grads=True)
    return result, result.stride(), first, second, grad(function(*inputs).sum(), inputs, materialize_grads=True)


@pytest.mark.parametrize("dtype", [pullback.float32, pullback.float64])
@pytest.mark.parametrize(("op", "function"), cases(SPELLINGS) + cases(NEAR_MISSES))
def test_values_and_derivatives_are_those_of_eager_mode(op, function, dtype):
    tolerance = 1e-9 if dtype is pullback.float64 and op != "head_loss" else 1e-3
    found, expected = (derivatives(each, dtype) for each in (pullback.compile(function), function))
    assert_close(found, expected, rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize(("op", "function"), cases(SPELLINGS))
def test_a_spelling_calls_the_fused_op(op, function):
    assert calls(op, function)
    assert calls(op, pullback.no_grad()(function))


@pytest.mark.parametrize(("op", "function"), cases(NEAR_MISSES))
def test_a_near_miss_does_not(op, function):
    assert not calls(op, function)


def test_a_query_that_sees_no_key_gives_nan_as_a_softmax_does():
    function = attention(lambda scores, x: scores.masked_fill(first_row_hidden(x), -math.inf))
    assert calls("spelled_attention", function)
    result = pullback.compile(function)(*operands())
    assert result[:, 0].isnan().all()
    assert_close(result, function(*operands()), equal_nan=True)


@pytest.mark.parametrize("garbage", [math.nan, math.inf, -math.inf, 3e38])
@pytest.mark.parametrize("filler", [-math.inf, -1e9, -2.0])
@pytest.mark.parametrize("length", [2, 5, 83])
@pytest.mark.parametrize("spoilt", ["query", "key"])
def test_masked_fill_replaces_scores_whatever_they_are(garbage, filler, length, spoilt):
    def attend(query, key, value, hidden):
        return (query @ key.mT).masked_fill(hidden, filler).softmax(-1) @ value

    def outcome(function, hidden):
        result = function(*inputs, hidden)
        return result, grad(result, inputs, pullback.ones_like(result))

    pullback.manual_seed(0)
    query, key, value = pullback.randn(3, 2, length, 4).unbind()
    query, key = (each + 2 * each.sign() for each in (query, key))  # A product with 3e38 overflows.
    {"query": query, "key": key}[spoilt][:, length - 1, 0] = garbage
    inputs = [each.clone().requires_grad_() for each in (query, key, value)]
    padding, causal = pullback.arange(length) >= length // 2, pullback.ones(length, length, dtype=pullback.bool).triu(1)
    assert " spelled_attention(" in dict(pullback.explain(attend)(*inputs, causal).graphs[0].stages)["fuse"]
    for hidden in [padding, padding[:, None], causal, causal.mT, ~causal]:
        assert_close(
            outcome(pullback.compile(attend), hidden), outcome(attend, hidden), equal_nan=True, rtol=1e-3, atol=1e-3
        )


def test_a_blind_query_whose_result_is_dropped_spoils_no_other_gradient():
    def attend(query, key):
        hidden = first_row_hidden(query)
        return ((query @ key.mT).masked_fill(hidden, -math.inf).softmax(-1) @ key.detach())[:, 1:].sum()

    inputs = [operands()[0], pullback.randn(2, 5, 8, dtype=pullback.float64, requires_grad=True)]
    assert_close(grad(pullback.compile(attend)(*inputs), inputs), grad(attend(*inputs), inputs))


def keeping_weights(kept):
    return attention(lambda scores, x: scores, lambda scores: kept(scores.softmax(-1)))


def test_weights_that_the_program_keeps_get_their_gradient():
    def outcome(wrap):
        weights = []
        result = wrap(keeping_weights(lambda each: weights.append(each) or each))(*operands())
        return grad(result.square().sum(), weights)

    assert_close(outcome(pullback.compile), outcome(lambda function: function))


def test_a_hook_within_a_spelling_is_called():
    def doubling(weights):
        weights.register_hook(lambda gradient: 2 * gradient)
        return weights

    function = keeping_weights(doubling)
    assert_close(derivatives(pullback.compile(function), pullback.float64), derivatives(function, pullback.float64))


def test_a_tensor_within_a_spelling_that_is_also_its_operand_gets_its_whole_gradient():
    def function(x):
        scores = x @ x.mT
        return scores.softmax(-1) @ scores, scores

    x = operands()[0]
    found, expected = (
        grad(result.sin().sum(), scores) for result, scores in (pullback.compile(function)(x), function(x))
    )
    assert_close(found, expected)


def test_a_mask_and_a_result_may_be_overwritten_as_in_eager_mode():
    def outcome(wrap):
        inputs, mask = operands(), pullback.randn(5, 5, dtype=pullback.float64)
        result = wrap(lambda x: (x @ x.mT + mask).softmax(-1) @ x)(inputs[0])
        mask.zero_()
        return grad(result.mul_(2).sin().sum(), inputs[0])

    assert_close(outcome(pullback.compile), outcome(lambda function: function))


@pytest.mark.parametrize("op", ["attention", "rms_norm", "layer_norm", "head_loss"])
@pytest.mark.parametrize(
    "write", [lambda t: t.data.mul_(2), lambda t: t.detach().zero_(), lambda t: setattr(t, "data", t.data * 2)]
)
def test_a_later_write_to_an_operand_does_not_reach_the_gradient(op, write):
    function = {
        "attention": lambda x, other: (x @ other.mT).softmax(-1) @ other,
        "rms_norm": lambda x, other: x * (x.square().mean(-1, keepdim=True) + 1e-5).rsqrt() * other[0],
        "layer_norm": lambda x, other: (x - x.mean(-1, True)) / (x.var(-1, correction=0, keepdim=True) + 1e-5).sqrt(),
        "head_loss": lambda x, other: F.cross_entropy(F.linear(x, other), pullback.arange(5)),
    }[op]
    x, other = pullback.randn(5, 8, requires_grad=True), pullback.randn(5, 8)
    expected = grad(function(x, other).sin().sum(), x)
    result = pullback.compile(function)(x, other)
    write(x), write(other)
    assert_close(grad(result.sin().sum(), x), expected)


def test_spelled_attention_saves_no_scores():
    x = pullback.randn(1, 512, 8, requires_grad=True)
    assert pullback.explain(SPELLINGS["spelled_attention"][1])(x, x[0, 0]).saved_bytes < 512 * 512
