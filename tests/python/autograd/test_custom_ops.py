"""Ops that `library.custom_op` defines are differentiated however their arguments are passed."""

import pytest
from side_by_side import agrees, values


@pytest.mark.parametrize(
    "call", [lambda op, x: op(x), lambda op, x: op(x=x), lambda op, x: op(x, by=3.0), lambda op, x: op(x, shift=1.0)]
)
def test_keywords_and_defaults_reach_the_derivative(call):
    def scenario(lib):
        @lib.library.custom_op("mine::affine", mutates_args=())
        def affine(x: lib.Tensor, by: float = 2.0, *, shift: float = 0.0) -> lib.Tensor:
            return x * by + shift

        def setup_context(ctx, inputs, keyword_only_inputs, output):
            ctx.slope = 10 * inputs[1] + keyword_only_inputs["shift"]

        affine.register_autograd(lambda ctx, grad: (grad * ctx.slope, None), setup_context=setup_context)
        x = values(lib, 3).requires_grad_()
        result = call(affine, x)
        return result, lib.autograd.grad(result.sum(), x)

    agrees(scenario)


def test_lists_of_tensors_are_differentiated():
    def scenario(lib):
        @lib.library.custom_op("mine::scale_each", mutates_args=())
        def scale_each(xs: list[lib.Tensor], factors: list[int]) -> list[lib.Tensor]:
            return [x * factor for x, factor in zip(xs, factors, strict=True)]

        def backward(ctx, grads):
            wanted.extend(ctx.needs_input_grad[0])
            return [10 * grad for grad in grads], None

        scale_each.register_autograd(backward)
        wanted, x = [], values(lib, 3).requires_grad_()
        results = scale_each([x, values(lib, 3)], [2, 3])
        return results, lib.autograd.grad(sum(results).sum(), x), wanted

    agrees(scenario)
