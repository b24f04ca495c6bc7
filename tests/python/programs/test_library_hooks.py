"""Underscored names and side doors through which other libraries use PyTorch."""

import importlib
import inspect

import pytest
from side_by_side import agrees, fails_alike, values

import pullback
from pullback._higher_order_ops.associative_scan import associative_scan
from pullback.nn.functional import _loss


def module(lib, name):
    return importlib.import_module(f"{lib.__name__}.{name}")


def tensors(lib, seed=0):
    return [values(lib, 2, seed=seed), values(lib, 3, seed=seed + 1)]


def printed_briefly(lib):
    with module(lib, "_tensor_str").printoptions(precision=1):
        within = repr(values(lib, 2))
    return within, repr(values(lib, 2))


def grouped(lib):
    mixed = [lib.ones(1), lib.ones(2).double(), lib.ones(3)]
    groups = lib.optim.Optimizer._group_tensors_by_device_and_dtype([mixed, []], with_indices=True)
    return sorted((indices, lists) for lists, indices in groups.values())


@pytest.mark.parametrize(
    "scenario",
    [
        printed_briefly,
        grouped,
        lambda lib: lib._foreach_norm(tensors(lib), ord=1),
        lambda lib: lib._foreach_pow(2.0, tensors(lib)),
        lambda lib: lib._foreach_add(tensors(lib), other=tensors(lib, 2), alpha=3),
        lambda lib: lib._foreach_lerp(tensors(lib), tensors(lib, 2), weight=0.25),
        lambda lib: lib._foreach_addcmul(tensors(lib), tensor1=tensors(lib, 2), tensor2=tensors(lib, 4), value=2),
        lambda lib: str(lib._C._nn._parse_to("cpu", lib.half, True)),
        lambda lib: module(lib, "utils._pytree").SUPPORTED_NODES[dict].flatten_fn({"a": 1}),
        lambda lib: module(lib, "utils.checkpoint").get_device_states(lib.ones(1)),
        lambda lib: lib.onnx.is_in_onnx_export(),
        lambda lib: lib.ones(1).layout == lib.sparse_csr,
    ],
)
def test_a_hook_gives_what_the_oracles_does(scenario):
    agrees(scenario)


@pytest.mark.parametrize("name", _loss.__all__)
def test_a_loss_shows_the_oracles_signature(name):
    def scenario(lib):
        return [(p.name, p.default) for p in inspect.signature(getattr(lib.nn.functional, name)).parameters.values()]

    agrees(scenario)


def test_to_refuses_two_dtypes():
    fails_alike(lambda lib: lib.ones(1).to(lib.half, lib.double), "one dtype")


@pytest.mark.parametrize("mode", ["pointwise", "generic"])
@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize("length", [1, 2, 3, 8, 13])
def test_an_associative_scan_equals_the_recurrence(length, reverse, mode):
    decay, x = values(pullback, 2, length), values(pullback, 2, length, seed=1)
    _, states = associative_scan(lambda a, b: (a[0] * b[0], b[0] * a[1] + b[1]), (decay, x), 1, reverse, mode)
    state = 0
    for i in reversed(range(length)) if reverse else range(length):
        state = decay[:, i] * state + x[:, i]
        pullback.testing.assert_close(states[:, i], state)
