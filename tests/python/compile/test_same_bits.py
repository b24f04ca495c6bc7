"""Generated loops give the bits of the eager kernels, so a value that backward computes again equals the first."""

import pytest

import pullback
import pullback.nn.functional as F
from pullback.autograd import grad
from pullback.testing import assert_close

FORMULAS = {
    "addcmul": lambda a, b, c: pullback.addcmul(a, b, c, value=0.3),
    "addcdiv": lambda a, b, c: pullback.addcdiv(a, b, c, value=0.3),
    "add": lambda a, b, c: a.add(b, alpha=0.3).sub(c, alpha=1.7),
    "lerp": pullback.lerp,
    "chain": lambda a, b, c: a * b + c * 0.1 - a / 3,
    "powers": lambda a, b, c: a**3 + b.square() + c.abs().rsqrt() + a.abs() ** b,
    "tanh": lambda a, b, c: a.tanh() * b.sigmoid(),
    "activations": lambda a, b, c: F.gelu(a) + F.gelu(b, approximate="tanh") + F.silu(c) + F.elu(a) + F.softplus(b),
    "leaky": lambda a, b, c: F.leaky_relu(a, 0.3) + b % 0.7,
    "casts": lambda a, b, c: (a.half() * b.bfloat16()).to(c.dtype) + (c.double() * 0.1).to(c.dtype),
}


@pytest.mark.parametrize("dtype", [pullback.float32, pullback.float64, pullback.float16, pullback.bfloat16])
@pytest.mark.parametrize("name", FORMULAS)
def test_a_formula_and_its_gradient_have_the_same_bits_in_a_generated_loop(name, dtype):
    def function(*inputs):
        return -FORMULAS[name](*inputs)

    pullback.manual_seed(0)
    inputs, seed = [pullback.randn(301).to(dtype).requires_grad_() for _ in range(3)], pullback.randn(301).to(dtype)
    found, expected = (
        (result := run(*inputs), grad(result, inputs, seed, allow_unused=True))
        for run in (pullback.compile(function), function)
    )
    assert_close(found, expected, rtol=0, atol=0, equal_nan=True)


PEAKS = {
    "multiply-add": lambda x, w: pullback.addcmul(x, x, x),
    "row sum": lambda x, w: (x * x.cos()).sum(-1),
    "column sum": lambda x, w: (x * x.cos()).sum(0),
    "normalised": lambda x, w: x * x.square().mean(-1, keepdim=True).rsqrt(),
    "product": lambda x, w: x @ w,
    "epilogue": lambda x, w: (x @ w).lerp(x, 0.3),
}


@pytest.mark.parametrize("stance", ["default", "force_eager"])
@pytest.mark.parametrize("budget", [1, 0])
@pytest.mark.parametrize("name", PEAKS)
def test_a_recomputed_value_finds_its_own_maximum(name, budget, stance):
    def peak(x, w):
        return PEAKS[name](x, w).amax(-1).sum()

    pullback.manual_seed(0)
    fast = pullback.compile(peak, activation_memory_budget=budget)
    for rows in (1, 3, 40, 40, 40):
        x, w = pullback.randn(rows, 300, requires_grad=True), pullback.randn(300, 300)
        loss = fast(x, w)
        with pullback.compiler.set_stance(stance):
            found = grad(loss, x)
        assert_close(found, grad(peak(x, w), x))
