"""Gradient clipping."""

import math

import pytest
from side_by_side import agrees, values

import pullback


def with_gradients(lib):
    """Two parameters with gradients, and one without."""
    parameters = [lib.nn.Parameter(values(lib, size)) for size in (3, 4, 1)]
    for parameter in parameters[:2]:
        parameter.grad = values(lib, len(parameter), seed=1)
    return parameters


@pytest.mark.parametrize("order", [1, 2.0, "inf"])
@pytest.mark.parametrize("max_norm", [0.5, 100])
def test_clipping_by_norm_scales_all_gradients_together(max_norm, order):
    def scenario(lib):
        parameters = with_gradients(lib)
        return lib.nn.utils.clip_grad_norm_(iter(parameters), max_norm, order), [p.grad for p in parameters]

    agrees(scenario)


def test_clipping_by_value_takes_a_lone_tensor():
    def scenario(lib):
        parameter = with_gradients(lib)[1]
        lib.nn.utils.clip_grad_value_(parameter, 0.5)
        return parameter.grad

    agrees(scenario)


def test_no_gradients_have_norm_zero():
    agrees(lambda lib: lib.nn.utils.clip_grad_norm_([lib.ones(1)], 1.0))


def test_a_non_finite_norm_can_be_refused_before_anything_changes():
    parameters = with_gradients(pullback)
    parameters[0].grad.fill_(math.inf)
    before = parameters[1].grad.tolist()
    with pytest.raises(RuntimeError, match="non-finite"):
        pullback.nn.utils.clip_grad_norm_(parameters, 1.0, error_if_nonfinite=True)
    assert parameters[1].grad.tolist() == before
