"""Every case on complex inputs. Where PyTorch takes them, so must Pullback, and where it refuses, so must Pullback."""

import pytest

import pullback
from pullback.autograd import gradcheck, gradgradcheck

from .derivatives import as_function, may_have_derivatives
from .oracle import REFUSALS, answers, assert_same
from .rows import COMPLEX
from .table import each_case
from .test_gradients import STRICT, gradients
from .test_vmap import assert_vmap_matches_loop

# PyTorch refuses these, and their definitions extend to complex numbers as they stand.
EXTENDED = {
    "cdist",
    "deg2rad",
    "index_reduce",
    "isin",
    "logaddexp2",
    "logit",
    "max_unpool",
    "pdist",
    "rad2deg",
    "weight_norm",
}
# These have no complex meaning, though the table's oracle for them, or PyTorch on an input with nothing to do, runs.
REAL_ONLY = {"amax", "amin", "log_softmax", "mode", "rotary_embedding", "scaled_dot_product_attention"}
REAL_ONLY |= {"soft_margin_loss", "softmax", "swiglu"}


def varies(case):
    return case.name not in REAL_ONLY and any(each.dtype is None for each in case.sample.inputs)


def is_accepted(case):
    return varies(case) and any(answers(case.results, COMPLEX[:1]))


@each_case("complex", "elements", where=varies)
def test_results_match_pytorch(case):
    accepted = dict(answers(case.results, COMPLEX))
    for dtype, answer in accepted.items():
        # PyTorch's 0 ** 0 is NaN for complex numbers alone.
        expected = [answer[0].where(~answer[0].isnan(), 1)] if case.name == "pow" else answer
        assert_same(case.results(pullback, dtype), expected, dtype)
        assert_same(pullback.compile(case.run)(pullback, case.tensors(pullback, dtype)), expected, dtype)
    if not accepted and case.name not in EXTENDED:
        with pytest.raises(REFUSALS):
            case.results(pullback, "complex128")
    elif accepted and "vmap" not in case.exemptions:
        assert_vmap_matches_loop(case, lambda *tensors: case.run(pullback, tensors), "complex128")


@each_case("complex", "differences", where=lambda case: may_have_derivatives(case) and is_accepted(case))
def test_derivatives_match_finite_differences(case):
    def form():
        function, inputs = as_function(case, pullback, case.tensors(pullback, "complex128"))
        return function, [x.requires_grad_() for x in inputs]

    function, inputs = form()
    if not any(result.requires_grad for result in function(*inputs)):
        return
    assert gradcheck(function, inputs, check_forward_ad=True, fast_mode=True, **STRICT)
    assert gradgradcheck(function, inputs, check_fwd_over_rev=True, fast_mode=True, **STRICT)
    expected = gradients(pullback, function, inputs)
    for budget in (1, 0):
        compiled = pullback.compile(function, activation_memory_budget=budget)
        assert_same(gradients(pullback, compiled, form()[1]), expected, f"budget {budget}")
