"""Making a trained model cheaper: pruning, and folding batch normalization."""

import copy
import importlib

import pytest
from side_by_side import agrees, fails_alike, seeded, values

import pullback


def pruning(lib):
    return importlib.import_module(f"{lib.__name__}.nn.utils.prune")


def globally(prune, layer):
    prune.global_unstructured([(layer, "weight"), (layer, "bias")], prune.L1Unstructured, amount=0.3)


METHODS = {
    "share": lambda prune, layer: prune.l1_unstructured(layer, "weight", 0.3),
    "count": lambda prune, layer: prune.l1_unstructured(layer, "weight", 5),
    "scores": lambda prune, layer: prune.l1_unstructured(layer, "weight", 5, layer.weight.detach().cos()),
    "rows": lambda prune, layer: prune.ln_structured(layer, "weight", 0.4, 2, 0),
    "columns": lambda prune, layer: prune.ln_structured(layer, "weight", 1, float("inf"), -2),
    "applied": lambda prune, layer: prune.L1Unstructured.apply(layer, "weight", 5, layer.weight.detach().cos()),
    "applied rows": lambda prune, layer: prune.LnStructured.apply(
        layer, "weight", 1, 2, 0, layer.weight.detach().cos()
    ),
    "mask": lambda prune, layer: prune.custom_from_mask(layer, "weight", layer.weight > -1),
    "identity": lambda prune, layer: prune.identity(layer, "weight"),
    "global": globally,
}


@pytest.mark.parametrize("first", ["identity", "share", "rows"])
@pytest.mark.parametrize("second", METHODS)
def test_pruning_twice_and_removing_follows_the_oracle(first, second):
    def scenario(lib):
        prune, layer = pruning(lib), seeded(lib, lib.nn.Conv1d(4, 5, 3))
        for name in (first, second):
            METHODS[name](prune, layer)
        layer(values(lib, 2, 4, 6)).square().sum().backward()
        pruned = copy.deepcopy(layer.state_dict()), layer.weight_orig.grad, prune.is_pruned(layer)
        return pruned, prune.remove(layer, "weight").state_dict(), prune.is_pruned(layer)

    agrees(scenario)


def test_random_pruning_takes_the_amount_from_what_is_left():
    prune, layer = pruning(pullback), pullback.nn.Linear(10, 8)
    prune.random_structured(layer, "weight", 0.25, 0)
    prune.random_unstructured(layer, "weight", 0.5)
    assert layer.weight_mask.sum() == 30 and layer.weight.count_nonzero() == 30


def test_a_pruning_that_fails_leaves_the_module_whole():
    fails_alike(lambda lib: pruning(lib).l1_unstructured(lib.nn.Linear(2, 2), "weight", 1.5), "in \\[0, 1\\]")
    fails_alike(lambda lib: pruning(lib).remove(lib.nn.Linear(2, 2), "weight"), "has not been pruned")
    layer = pullback.nn.Linear(2, 2)
    with pytest.raises(ValueError, match="5 of 4"):
        pruning(pullback).l1_unstructured(layer, "weight", 5)
    assert list(layer.state_dict()) == ["weight", "bias"]


@pytest.mark.parametrize("bias", [True, False])
@pytest.mark.parametrize("kind", ["Conv1d", "ConvTranspose1d", "Linear"])
def test_a_fused_layer_computes_both(kind, bias):
    nn, is_linear = pullback.nn, kind == "Linear"
    layer = getattr(nn, kind)(*(3, 4, 2)[: 2 if is_linear else 3], bias=bias)
    both, x = seeded(pullback, nn.Sequential(layer, nn.BatchNorm1d(4))), values(pullback, *(5, 3, 6)[: 3 - is_linear])
    both(x)
    with pytest.raises(AssertionError, match="evaluation mode"):
        nn.utils.fuse_conv_bn_eval(*both)
    both.eval()
    fused = nn.utils.fuse_linear_bn_eval(*both) if is_linear else nn.utils.fuse_conv_bn_eval(*both, "Transpose" in kind)
    pullback.testing.assert_close(fused(x), both(x))
