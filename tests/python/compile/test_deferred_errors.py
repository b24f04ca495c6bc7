"""A check on values runs later in compiled code, and fails as it does in eager mode."""

import pytest

import pullback
from pullback.nn import functional


def test_a_deferred_error_keeps_its_type_and_names_its_line():
    loss = pullback.compile(lambda x: functional.gaussian_nll_loss(x, x, -x))
    with pytest.raises(ValueError, match=r"negative entries.*in compiled code, at .*test_deferred_errors\.py"):
        loss(pullback.ones(3))
