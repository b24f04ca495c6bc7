"""Convolution, batch normalization and pooling as modules, and at sizes that reach the fast kernels."""

import copy
import math

import numpy as np
import pytest
import torch
from side_by_side import agrees, fails_alike, seeded, values

import pullback
from pullback import nn

LAYERS = [
    ("Conv1d", (4, 2, 3), {"padding": "same", "dilation": 2}, (2, 4, 7)),
    ("Conv2d", (3, 16, 3), {"padding": 1}, (2, 3, 9, 8)),
    ("Conv2d", (16, 24, 3, 2, 1), {"bias": False}, (3, 16, 10, 9)),
    ("Conv2d", (16, 32, 1, 2), {}, (2, 16, 8, 8)),
    ("Conv2d", (12, 20, (2, 4)), {"padding": "same"}, (2, 12, 6, 7)),
    ("Conv2d", (16, 16, 3), {"groups": 16, "padding": 1}, (2, 16, 6, 7)),
    ("Conv2d", (16, 32, 3), {"groups": 2, "dilation": (2, 1)}, (2, 16, 8, 7)),
    ("Conv2d", (8, 8, 2, 3, 4), {}, (2, 8, 5, 5)),
    ("Conv3d", (8, 8, 2, (1, 2, 1), 1), {}, (2, 8, 3, 5, 4)),
    ("ConvTranspose1d", (2, 4, 3, 2, 1, 1, 2, False, 2), {}, (2, 2, 5)),
    ("ConvTranspose2d", (16, 8, 4, 2, 1), {}, (2, 16, 5, 4)),
    ("ConvTranspose2d", (8, 8, 2), {"output_padding": 2, "dilation": 3}, (2, 8, 3, 4)),
    ("ConvTranspose3d", (8, 3, 2, 2), {}, (1, 8, 2, 3, 2)),
    ("BatchNorm1d", (131,), {}, (70, 131)),
    ("BatchNorm1d", (3,), {"affine": False, "momentum": None}, (2, 3, 5)),
    ("BatchNorm2d", (19,), {"momentum": 0.3}, (5, 19, 27, 29)),
    ("BatchNorm2d", (3,), {"track_running_stats": False, "bias": False}, (2, 3, 4, 5)),
    ("BatchNorm3d", (2,), {"eps": 0.1}, (2, 2, 3, 2, 2)),
    ("MaxPool1d", (3, 2, 1), {}, (2, 3, 9)),
    ("MaxPool2d", (3, 2, 1), {"ceil_mode": True}, (4, 19, 20, 21)),
    ("AvgPool1d", (2,), {}, (2, 3, 9)),
    ("AvgPool2d", (3, 2, 1), {"count_include_pad": False}, (4, 19, 20, 21)),
    ("AdaptiveAvgPool1d", (4,), {}, (2, 3, 9)),
    ("AdaptiveAvgPool2d", ((3, None),), {}, (2, 9, 7, 4)),
]
each_layer = pytest.mark.parametrize(("name", "args", "settings", "shape"), LAYERS, ids=str)
pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")


def forward_and_backward(lib, layer, input):
    leaf = input.detach().requires_grad_()
    output = layer(leaf)
    grad = lib.empty_like(output).copy_(values(lib, *output.shape, seed=1))
    return output, *lib.autograd.grad(output, [leaf, *layer.parameters()], grad)


@each_layer
def test_a_layer_trains_evaluates_and_prints_as_the_oracle_does(name, args, settings, shape):
    def scenario(lib):
        layer = seeded(lib, getattr(lib.nn, name)(*args, **settings))
        trained = [forward_and_backward(lib, layer, values(lib, *shape, seed=seed)) for seed in range(3)]
        return repr(layer), trained, layer.state_dict(), forward_and_backward(lib, layer.eval(), values(lib, *shape))

    agrees(scenario)


@each_layer
@pytest.mark.parametrize("channels_last", [False, True])
def test_float32_is_close_to_float64_and_keeps_the_layout(name, args, settings, shape, channels_last):
    def results(lib, dtype):
        input = values(lib, *shape).to(dtype)
        if channels_last:
            input = input.movedim(1, -1).contiguous().movedim(-1, 1)
        return forward_and_backward(lib, seeded(lib, getattr(lib.nn, name)(*args, **settings)).to(dtype), input)

    actual = results(pullback, pullback.float32)
    for ours, theirs in zip(actual, results(torch, torch.float64), strict=True):
        expected = theirs.detach().numpy()
        np.testing.assert_allclose(ours.detach().numpy(), expected, atol=1e-5 * np.abs(expected).max())
    if len(shape) > 3:
        assert all((each.movedim(1, -1) if channels_last else each).is_contiguous() for each in actual[:2])


@pytest.mark.parametrize(("layer", "fan_in"), [(nn.Conv2d, 20 * 9), (nn.ConvTranspose2d, 30 * 9)])
def test_convolutions_start_uniform_within_one_over_the_root_of_the_fan_in(layer, fan_in):
    pullback.manual_seed(0)
    assert layer(40, 60, 3, groups=2).weight.abs().max().item() == pytest.approx(1 / math.sqrt(fan_in), rel=1e-2)


def test_output_size_chooses_the_output_padding():
    agrees(lambda lib: seeded(lib, lib.nn.ConvTranspose2d(1, 2, 3, 2))(values(lib, 1, 1, 2, 2), output_size=(6, 5)))


def test_autocast_convolves_in_half_and_keeps_float32_statistics():
    def scenario(lib):
        model = lib.nn.Sequential(lib.nn.Conv2d(2, 3, 2), lib.nn.BatchNorm2d(3), lib.nn.MaxPool2d(2))
        with lib.autocast("cpu"):
            output = model(lib.ones(2, 2, 3, 3))
        return output.dtype == lib.bfloat16, model[1].running_var.dtype == lib.float32

    agrees(scenario)


def test_max_pooling_prefers_nan_and_then_the_first_of_equals():
    row = [[1.0, 1.0, 0.0, math.nan, math.nan, 5.0, -math.inf, -math.inf, -math.inf]]
    agrees(lambda lib: lib.nn.MaxPool1d(3, return_indices=True)(lib.tensor(row)))


def test_batch_statistics_are_accurate_far_from_zero():
    input = (values(pullback, 64, 2, 50) + 1000).float()
    layer = nn.BatchNorm1d(2, momentum=1.0)
    layer(input)
    np.testing.assert_allclose(layer.running_var.numpy(), input.double().var((0, 2)).numpy(), rtol=1e-4)


@pytest.mark.parametrize("momentum", [0.1, None])
def test_a_convolutional_network_compiles_whole_for_changing_sizes(momentum):
    plain = nn.Sequential(
        *(nn.Conv2d(2, 8, 3, padding=1), nn.BatchNorm2d(8, momentum=momentum), nn.ReLU(inplace=True), nn.MaxPool2d(2)),
        *(nn.ConvTranspose2d(8, 3, 2, 2), nn.AvgPool2d(2), nn.AdaptiveAvgPool2d(2)),
    )
    model = copy.deepcopy(plain)
    fast = pullback.compile(model, fullgraph=True)
    for batch, size in ((4, 6), (4, 6), (3, 8), (5, 10), (6, 7)):
        input = values(pullback, batch, 2, size, size).float()
        results = (forward_and_backward(pullback, each, input) for each in (fast, plain))
        pullback.testing.assert_close(*results, rtol=1e-4, atol=1e-4)
    pullback.testing.assert_close(model.state_dict(), plain.state_dict())


@pytest.mark.parametrize(
    ("scenario", "message"),
    [
        (lambda lib: lib.nn.Conv2d(3, 4, 1, groups=2), "2 groups"),
        (lambda lib: lib.nn.Conv2d(1, 1, 3, 2, "same"), "strided"),
        (lambda lib: lib.nn.Conv2d(2, 1, 1)(lib.ones(1, 3, 2, 2)), "to have 2 channels"),
        (lambda lib: lib.nn.Conv2d(1, 1, 3)(lib.ones(1, 1, 2, 2)), "spans 3"),
        (lambda lib: lib.nn.Conv2d(1, 1, 1)(lib.ones(2, 2)), "4-D"),
        (lambda lib: lib.nn.Conv1d(1, 1, 1)(lib.ones(1, 2).double()), "same dtype"),
        (lambda lib: lib.nn.Conv1d(1, 1, 1, 0)(lib.ones(1, 2)), "stride must be at least 1"),
        (lambda lib: lib.nn.ConvTranspose1d(1, 1, 1, output_padding=1)(lib.ones(1, 2)), "output_padding"),
        (lambda lib: lib.nn.ConvTranspose1d(1, 1, 1)(lib.ones(1, 2), output_size=[9]), "output_size"),
        (lambda lib: lib.nn.BatchNorm1d(2)(lib.ones(1, 2)), "more than 1 value"),
        (lambda lib: lib.nn.BatchNorm1d(2)(lib.ones(2, 3)), r"shape \[3\]"),
        (lambda lib: lib.nn.BatchNorm2d(2)(lib.ones(2, 2)), "4D"),
        (lambda lib: lib.nn.MaxPool2d(2, padding=2)(lib.ones(1, 4, 4)), "at most half"),
        (lambda lib: lib.nn.AvgPool2d(3)(lib.ones(1, 2, 2)), "spans 3"),
    ],
)
def test_misuse_fails_as_in_the_oracle(scenario, message):
    fails_alike(scenario, message)


def test_what_is_unsupported_says_so():
    with pytest.raises(RuntimeError, match="only padding"):
        nn.MaxPool1d(2, padding=1, dilation=3)(pullback.ones(1, 2))
