"""Type promotion against PyTorch, over all pairs of dtypes, for tensors with and without axes and for numbers."""

import itertools
import operator

import pytest
import torch

import pullback

from .oracle import REFUSALS, assert_same, dtype_name
from .rows import DTYPES

TENSORS = [(dtype, shape) for dtype in DTYPES for shape in ((2,), ())]
OPERANDS = [*TENSORS, True, 3, 2.5]
OPERATORS = "add sub mul truediv floordiv mod pow and_ lt eq iadd imul itruediv ipow"
FUNCTIONS = {
    **{name: lambda lib, a, b, name=name: getattr(operator, name)(a, b) for name in OPERATORS.split()},
    "maximum": lambda lib, a, b: lib.maximum(a, b),
    "atan2": lambda lib, a, b: lib.atan2(a, b),
    "logical_and": lambda lib, a, b: lib.logical_and(a, b),
    "clamp": lambda lib, a, b: lib.clamp(a, b, b),
    "where": lambda lib, a, b: lib.where(lib.tensor([True, False]), a, b),
    "add with alpha": lambda lib, a, b: lib.add(a, b, alpha=2),
    "addcmul": lambda lib, a, b: lib.addcmul(a, b, b),
    "masked_fill": lambda lib, a, b: lib.masked_fill(a, lib.tensor(True), b),
    "cat": lambda lib, a, b: lib.cat([a, b]),
    "stack": lambda lib, a, b: lib.stack([a, b]),
}


def build(lib, operand, value):
    return lib.full(operand[1], value, dtype=getattr(lib, operand[0])) if isinstance(operand, tuple) else operand


@pytest.mark.parametrize("name", FUNCTIONS)
def test_mixed_operands_give_pytorchs_result(name):
    for left, right in itertools.product(OPERANDS, repeat=2):
        if left not in TENSORS and right not in TENSORS:
            continue

        def compute(lib, left=left, right=right):
            return FUNCTIONS[name](lib, build(lib, left, 3), build(lib, right, 2))

        try:
            expected = compute(torch)
        except REFUSALS as refusal:
            if "can't be cast" in str(refusal):
                with pytest.raises(RuntimeError):
                    compute(pullback)
        else:
            assert_same([compute(pullback)], [expected], f"{left}, {right}")


@pytest.mark.parametrize(("a", "b"), list(itertools.product(DTYPES, repeat=2)))
def test_promote_types_and_can_cast_match_pytorch(a, b):
    def answers(lib):
        pair = getattr(lib, a), getattr(lib, b)
        return dtype_name(lib.empty((), dtype=lib.promote_types(*pair))), lib.can_cast(*pair)

    assert answers(pullback) == answers(torch)


@pytest.mark.parametrize("name", ["add", "mul", "truediv", "lt"])
def test_a_batch_of_tensors_without_axes_promotes_like_one_of_them(name):
    function = getattr(operator, name)
    for dtype, other in itertools.product(DTYPES, OPERANDS):
        batch, operand = build(pullback, (dtype, (3,)), 3), build(pullback, other, 2)
        expected = pullback.stack([function(x, operand) for x in batch])
        assert_same([pullback.vmap(function, (0, None))(batch, operand)], [expected], f"{dtype}, {other}")


def test_the_default_dtype_decides_what_integers_become():
    pullback.set_default_dtype(pullback.float64)
    try:
        integers = pullback.arange(3)
        assert {x.dtype for x in (integers / 2, integers + 0.5, integers.exp())} == {pullback.float64}
    finally:
        pullback.set_default_dtype(pullback.float32)
