"""Every case gives the same results and gradients compiled as it does eagerly."""

import pullback

from .derivatives import as_function, may_have_derivatives, weighted_sum
from .oracle import answers, assert_same
from .rows import FLOATS
from .table import each_case, has_in_place_form


def in_a_loop(tensor):
    """A copy, so that the op has a neighbour to be fused with: alone it would run its eager kernel."""
    return tensor.clone()


@each_case("elements")
def test_results(case):
    def compute(dtype):
        return [in_a_loop(result) for result in case.results(pullback, dtype)]

    for dtype, _ in answers(case.results, case.dtypes()):
        expected = case.results(pullback, dtype)
        assert_same(pullback.compile(compute)(dtype), expected, dtype)
        compiled = pullback.compile(case.run)(pullback, case.tensors(pullback, dtype))
        assert_same(compiled, expected, dtype)
        assert [result.stride() for result in compiled] == [result.stride() for result in expected]


@each_case(where=has_in_place_form)
def test_in_place_form(case):
    def compute(tensors):
        return in_a_loop(case.run(pullback, tensors, getattr(pullback._C.ops, case.name + "_"))[0]), *tensors

    for dtype, (result,) in answers(case.results, case.dtypes(["float32", "int32"])):
        target = case.tensors(pullback, dtype)[0]
        if result.shape == target.shape and result.is_floating_point() <= target.is_floating_point():
            expected = compute(case.tensors(pullback, dtype))
            assert_same(pullback.compile(compute)(case.tensors(pullback, dtype)), expected, dtype)


@each_case(where=may_have_derivatives)
def test_gradients(case):
    def gradients(wrap, dtype):
        function, inputs = as_function(case, pullback, case.tensors(pullback, dtype))
        total = wrap(lambda *xs: weighted_sum(pullback, function(*xs)))(*(x.requires_grad_() for x in inputs))
        if not (pullback.is_tensor(total) and total.requires_grad):
            return []
        return pullback.autograd.grad(total, inputs, materialize_grads=True)

    for dtype, _ in answers(case.results, case.dtypes(FLOATS[:1])):
        expected = gradients(lambda function: function, dtype)
        for budget in (1, 0):
            assert_same(gradients(pullback.compile(activation_memory_budget=budget), dtype), expected, dtype)
