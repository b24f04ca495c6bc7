"""Attention skips what masks and zero gradients make needless, and shares out a head, with no change in value."""

import math

import pytest
import torch

import pullback
import pullback.nn.functional as F

from .test_fused_blocks import assert_agree, both_dtypes, drawn, saved_bytes

LENGTH = 150


def spelled(query, key, value, mask):
    return (query @ key.mT / math.sqrt(query.shape[-1]) + mask).softmax(-1) @ value


def dense_mask(kind, filler, dtype=torch.float64):
    """Every query sees a key, unless the kind is "queries"."""
    query, key = torch.arange(LENGTH)[:, None], torch.arange(LENGTH)
    hidden = {
        "right": (key >= 70).expand(LENGTH, -1),
        "left": (key < 90)[None],
        "causal": (key > query) | (key >= 100),
        "blocks": query // 40 != key // 40,
        "queries": (key >= 70) | (query >= 70),
    }[kind]
    return torch.zeros(hidden.shape, dtype=dtype).masked_fill(hidden, filler)


@pytest.mark.parametrize("filler", [-math.inf, -1e4, -30.0, torch.finfo(torch.float64).min])
@pytest.mark.parametrize("kind", ["right", "left", "causal", "blocks"])
def test_a_dense_mask_gives_the_formula(kind, filler):
    mask = pullback.tensor(dense_mask(kind, filler).numpy())
    assert_agree(F.scaled_dot_product_attention, spelled, [*drawn(*[(2, 2, LENGTH, 8)] * 3), mask])


def test_a_finite_mask_does_not_hide_scores_that_outweigh_it():
    query, key, value = drawn(*[(1, 1, LENGTH, 8)] * 3)
    key.detach()[:, :, 130:] *= 1e4
    for kind in ["right", "queries"]:
        mask = pullback.tensor(dense_mask(kind, -1e4).numpy())
        for found, expected in zip(
            *(
                (result := attend(query, key, value, mask), *pullback.autograd.grad(result.sum(), (key, value)))
                for attend in (F.scaled_dot_product_attention, spelled)
            ),
            strict=True,
        ):
            pullback.testing.assert_close(found, expected)


@pytest.mark.parametrize("garbage", [None, math.nan, math.inf])
@pytest.mark.parametrize("spoilt", range(4), ids=["query", "key", "value", "grad"])
@pytest.mark.parametrize("filler", [0.0, -math.inf])
def test_what_is_not_finite_passes_through_hidden_keys_and_zero_gradients(garbage, spoilt, filler):
    arrays = [each.detach().numpy() for each in drawn(*[(1, 2, LENGTH, 8)] * 4)]
    arrays[3][:, :, 60:] = 0
    if garbage is not None:
        arrays[spoilt][0, 0, 140, 3] = garbage

    def outcome(lib, attend):
        *inputs, upstream = (lib.tensor(each, requires_grad=True) for each in arrays)
        result = attend(*inputs, lib.tensor(dense_mask("right", filler).numpy()))
        every = (result, *lib.autograd.grad(result, inputs, upstream))
        return [torch.tensor(each.detach().numpy()).nan_to_num(math.nan, math.nan, math.nan) for each in every]

    torch.testing.assert_close(
        outcome(pullback, F.scaled_dot_product_attention), outcome(torch, spelled), equal_nan=True
    )


@both_dtypes
@pytest.mark.parametrize("shape", [(1, 3, 70, 90), (2, 1, 1, 90), (70, 1)])
def test_a_bias_gets_its_gradient_without_stored_weights(dtype, shape):
    inputs = drawn((2, 3, 70, 8), (2, 3, 90, 8), (2, 3, 90, 5), shape, dtype=dtype)
    assert_agree(F.scaled_dot_product_attention, spelled, inputs)
    assert saved_bytes(F.scaled_dot_product_attention, *inputs) < 2 * 3 * 70 * 90


def test_a_bias_may_be_overwritten_before_the_backward_pass():
    def overwriting(attend):
        def function(query, key, value, table):
            bias = table * 2
            result = attend(query, key, value, bias)
            bias += 3 * table
            return result

        return function

    inputs = drawn((1, 2, 5, 4), (1, 2, 6, 4), (1, 2, 6, 3), (5, 6))
    assert_agree(overwriting(F.scaled_dot_product_attention), overwriting(spelled), inputs)


@pytest.mark.parametrize("options", [{}, {"is_causal": True}, {"window": 200, "dropout_p": 0.1}])
def test_one_long_head_gives_the_same_bits_on_any_number_of_threads(options):
    inputs = drawn(*[(1, 1, 700, 16)] * 3, dtype="float32")
    mask = pullback.arange(700) < 610

    def outcome(threads):
        pullback.set_num_threads(threads)
        pullback.manual_seed(0)
        result = F.scaled_dot_product_attention(*inputs, mask, **options)
        return result, pullback.autograd.grad(result, inputs, result.detach() * mask[:, None])

    before = pullback.get_num_threads()
    try:
        pullback.testing.assert_close([outcome(2), outcome(5)], [outcome(1)] * 2, rtol=0, atol=0)
    finally:
        pullback.set_num_threads(before)
