"""A float32 product reads a weight of halves where it lies, and always sees its present elements."""

import ctypes

import numpy as np
import pytest

import pullback
import pullback.nn.functional as F
from pullback.autograd import grad
from pullback.nn import packed
from pullback.testing import assert_close


def frozen_layer(x, weight):
    return F.linear(x, weight.to(x.dtype)).tanh()


@pytest.mark.parametrize("dtype", [pullback.bfloat16, pullback.float16])
@pytest.mark.parametrize("part", [lambda w: w, lambda w: w[3:], lambda w: w.t(), lambda w: w[::2]])
def test_a_weight_of_halves_is_not_copied(dtype, part):
    x, weight = pullback.randn(70, 90, requires_grad=True), part(pullback.randn(90, 90).div(9).to(dtype))
    found, expected = pullback.compile(frozen_layer)(x, weight), frozen_layer(x, weight)
    assert_close((found, grad(found.sum(), x)), (expected, grad(expected.sum(), x)))
    listings = [dict(each.stages)["plan memory"] for each in pullback.explain(frozen_layer)(x, weight).graphs]
    assert any("to_copy" in listing for listing in listings) == (weight.stride(0) == 180)


def test_a_copy_keeps_the_elements_that_the_weight_had():
    def function(x, weight):
        wide = weight.float()
        weight.zero_()
        return x @ wide

    x, weight = pullback.randn(20, 30), pullback.randn(30, 40).bfloat16()
    assert_close(pullback.compile(function)(x, weight.clone()), x @ weight.float())


def through_pointer(weight):
    ctypes.memset(weight.data_ptr(), 0, weight.nbytes)


WRITES = {
    "in place": lambda weight: weight.zero_(),
    "data": lambda weight: weight.data.zero_(),
    "assigned data": lambda weight: setattr(weight, "data", pullback.zeros_like(weight)),
    "another dtype": lambda weight: weight.view(pullback.uint8).zero_(),
    "numpy": lambda weight: weight.numpy().fill(0),
    "dlpack": lambda weight: np.from_dlpack(weight).fill(0),
    "pointer": through_pointer,
    "shared memory": lambda weight: through_pointer(weight.share_memory_()),
}


@pytest.mark.parametrize("dtype", [pullback.float32, pullback.float16])
@pytest.mark.parametrize("compiles", [False, True])
@pytest.mark.parametrize("write", WRITES)
def test_every_write_to_a_frozen_weight_is_seen(write, compiles, dtype):
    layer = pullback.compile(frozen_layer) if compiles else frozen_layer
    x, weight = pullback.ones(128, 128), pullback.ones(128, 128, dtype=dtype)
    for _ in range(3):
        assert layer(x, weight).eq(1).all()
    WRITES[write](weight)
    assert layer(x, weight).eq(0).all()


@pytest.mark.parametrize("dtype", [pullback.bfloat16, pullback.float16])
def test_a_frozen_head_of_halves_is_not_copied_for_its_loss(dtype):
    def spelled(x, head, labels):
        return F.cross_entropy(F.linear(x, head.float()), labels)

    x, head = pullback.randn(40, 48, requires_grad=True), pullback.randn(1000, 48).div(7).to(dtype)
    arguments = x, head, pullback.randint(1000, (40,))
    expected = spelled(*arguments)
    expected = expected, grad(expected, x)
    for function in (pullback.compile(spelled), packed.linear_cross_entropy):
        found = function(*arguments)
        assert_close((found, grad(found, x)), expected)
    assert not any(
        "to_copy(" in dict(each.stages)["plan memory"] for each in pullback.explain(spelled)(*arguments).graphs
    )
