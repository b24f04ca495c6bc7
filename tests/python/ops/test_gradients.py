"""Every case's derivatives: against PyTorch, and against finite differences in each mode and to second order."""

import pullback
from pullback.autograd import gradcheck, gradgradcheck

from .derivatives import as_function, may_have_derivatives, weighted_sum
from .oracle import answers, assert_same
from .rows import FLOATS
from .table import each_case, has_in_place_form

STRICT = {"atol": 1e-6, "rtol": 1e-5}


def gradients(lib, function, inputs):
    total = weighted_sum(lib, function(*(x.requires_grad_() for x in inputs)))
    if not (lib.is_tensor(total) and total.requires_grad):
        return [lib.zeros_like(x) for x in inputs]
    return lib.autograd.grad(total, inputs, materialize_grads=True)


def differentiable_form(case):
    function, inputs = as_function(case, pullback, case.tensors(pullback, "float64"))
    return function, [x.requires_grad_() for x in inputs]


@each_case("oracle's gradients", where=may_have_derivatives)
def test_gradients_match_pytorch(case):
    def compute(lib, dtype):
        return gradients(lib, *as_function(case, lib, case.tensors(lib, dtype)))

    for dtype, expected in answers(compute, case.dtypes(FLOATS)):
        assert_same(compute(pullback, dtype), expected, dtype)


@each_case("differences", where=may_have_derivatives)
def test_first_derivatives_match_finite_differences(case):
    modes = {"check_forward_ad": True, "check_batched_grad": True, "check_batched_forward_grad": True}
    assert gradcheck(*differentiable_form(case), **modes, **STRICT)


@each_case("differences", where=may_have_derivatives)
def test_second_derivatives_match_finite_differences(case):
    function, inputs = differentiable_form(case)
    if any(result.requires_grad for result in function(*inputs)):
        modes = {"check_fwd_over_rev": True, "check_batched_grad": True, "gen_non_contig_grad_outputs": True}
        assert gradgradcheck(function, inputs, **modes, **STRICT)


@each_case(where=lambda case: may_have_derivatives(case) and has_in_place_form(case))
def test_in_place_form_has_the_same_derivatives(case):
    def in_place(target, *args, **kwargs):
        return getattr(pullback._C.ops, case.name + "_")(target.clone(), *args, **kwargs)

    function, inputs = differentiable_form(case)
    if [result.shape for result in function(*inputs)] != [inputs[0].shape]:
        return
    mutating, _ = as_function(case, pullback, case.tensors(pullback, "float64"), in_place)
    assert_same(gradients(pullback, mutating, inputs), gradients(pullback, function, inputs), "reverse")
    primals = tuple(x.detach() for x in inputs)
    tangents = tuple(x.cos() for x in primals)
    assert_same(*(pullback.func.jvp(each, primals, tangents)[1] for each in (mutating, function)), "forward")
