"""The layers of convolutional models, at sizes that span several of their kernels' vectors, tiles and tasks."""

import numpy as np
import pytest
import torch

import pullback


def conv(name, **settings):
    return lambda f, *operands: getattr(f, name)(*operands, **settings)


def resized(**settings):
    return lambda f, x: f.interpolate(x, **settings)


LAYERS = {
    "stem": (conv("conv2d", stride=2, padding=3), (2, 3, 67, 70), (20, 3, 7, 7), (20,)),
    "5x5": (conv("conv2d", padding=2), (3, 16, 25, 21), (76, 16, 5, 5), (76,)),
    "stem of a volume": (conv("conv3d", stride=2, padding=1), (2, 3, 7, 20, 21), (32, 3, 3, 3, 3), (32,)),
    "pointwise": (conv("conv2d"), (5, 72, 14, 14), (24, 72, 1, 1)),
    "pointwise with a stride": (conv("conv2d", stride=2), (3, 20, 15, 16), (33, 20, 1, 1), (33,)),
    "one pixel": (conv("conv2d"), (6, 40, 1, 1), (9, 40, 1, 1), (9,)),
    "patch embedding": (conv("conv2d", stride=8), (2, 3, 64, 43), (40, 3, 8, 8), (40,)),
    "dilated": (conv("conv1d", dilation=32, padding=32), (2, 24, 1500), (40, 24, 3), (40,)),
    "volume": (conv("conv3d", stride=(1, 2, 1), padding=1), (2, 5, 6, 9, 20), (7, 5, 3, 3, 3)),
    "transposed": (
        conv("conv_transpose2d", stride=2, padding=1, output_padding=1),
        (3, 20, 9, 17),
        (20, 7, 3, 3),
        (7,),
    ),
    "grouped": (conv("conv2d", padding=1, groups=3), (2, 30, 13, 12), (36, 10, 3, 3)),
    "many small groups": (conv("conv2d", padding=1, groups=18), (2, 72, 13, 12), (72, 4, 3, 3)),
    "depthwise": (conv("conv2d", stride=2, padding=2, groups=21), (3, 21, 57, 40), (21, 1, 5, 5), (21,)),
    "depthwise 3x3": (conv("conv2d", padding=1, groups=40), (3, 40, 11, 19), (40, 1, 3, 3), (40,)),
    "depthwise 3x3 with a stride": (conv("conv2d", stride=2, padding=1, groups=32), (2, 32, 15, 37), (32, 1, 3, 3)),
    "depthwise 7x7": (conv("conv2d", padding=3, groups=323), (2, 323, 9, 10), (323, 1, 7, 7), (323,)),
    "depthwise in a volume": (
        conv("conv3d", stride=(2, 1, 1), padding=1, groups=17),
        (2, 17, 5, 6, 9),
        (17, 1, 3, 3, 3),
    ),
    "depthwise with a multiplier": (
        conv("conv2d", padding="same", dilation=(1, 3), groups=9),
        (2, 9, 20, 21),
        (27, 1, 4, 2),
    ),
    "depthwise in time": (conv("conv1d", padding=15, groups=20), (2, 20, 1300), (20, 1, 31), (20,)),
    "batch norm": (lambda f, x, w, b: f.batch_norm(x + 10, None, None, w, b, True), (37, 150, 7, 7), (150,), (150,)),
    "batch norm of large planes": (lambda f, x: f.batch_norm(x, None, None, training=True), (5, 3, 45, 47)),
    "group norm": (lambda f, x, w, b: f.group_norm(x + 10, 6, w, b), (9, 138, 9, 11), (138,), (138,)),
    "one large group": (lambda f, x, w: f.group_norm(x, 1, w), (1, 5, 70, 71), (5,)),
    "max pool": (lambda f, x: f.max_pool2d(x, 3, 2, 1, ceil_mode=True), (2, 19, 70, 81)),
    "dilated max pool": (lambda f, x: f.max_pool2d(x, 3, 1, 1, (3, 2)), (2, 5, 50, 61)),
    "average pool": (lambda f, x: f.avg_pool2d(x, 3, 2, 1, count_include_pad=False), (2, 19, 70, 81)),
    "average pool with gaps": (lambda f, x: f.avg_pool2d(x, 2, 11), (2, 9, 75, 300)),
    "adaptive average pool": (lambda f, x: f.adaptive_avg_pool2d(x, (23, 50)), (2, 9, 70, 31)),
    "bilinear": (resized(scale_factor=2, mode="bilinear"), (2, 19, 21, 37)),
    "antialiased": (resized(size=(9, 20), mode="bicubic", antialias=True), (2, 5, 40, 53)),
    "trilinear": (resized(size=(5, 9, 20), mode="trilinear", align_corners=True), (2, 3, 4, 13, 7)),
}


def result_and_gradients(lib, name, channels_last):
    layer, *shapes = LAYERS[name]
    rng = np.random.default_rng(0)
    # PyTorch computes in float64, so that the error is all Pullback's.
    dtype = lib.float64 if lib is torch else lib.float32
    operands = [lib.from_numpy(rng.standard_normal(shape, np.float32)).to(dtype) for shape in shapes]
    if channels_last:
        operands[0] = operands[0].movedim(1, -1).contiguous().movedim(-1, 1)
    result = layer(lib.nn.functional, *(each.requires_grad_() for each in operands))
    seed = lib.from_numpy(rng.standard_normal(tuple(result.shape), np.float32)).to(dtype)
    return [each.detach().numpy() for each in (result, *lib.autograd.grad(result, operands, seed))]


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("name", LAYERS)
def test_results_and_gradients_equal_pytorchs(name, channels_last):
    found, expected = (result_and_gradients(lib, name, channels_last) for lib in (pullback, torch))
    for ours, exact in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, exact, rtol=0, atol=5e-6 * np.abs(exact).max())


@pytest.mark.parametrize("memory_format", ["contiguous_format", "channels_last"])
def test_max_pool_breaks_ties_and_finds_nans_as_pytorch_does(memory_format):
    values = np.array([0, 1, -np.inf, -np.inf, np.nan], np.float32)
    array = np.random.default_rng(0).choice(values, (2, 19, 20, 23))
    found, expected = (
        lib.nn.functional.max_pool2d(
            lib.from_numpy(array).contiguous(memory_format=getattr(lib, memory_format)), 2, return_indices=True
        )
        for lib in (pullback, torch)
    )
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_array_equal(ours.numpy(), theirs.numpy())


@pytest.mark.parametrize("name", ["hardswish", "hardsigmoid", "relu6"])
def test_hard_activations_equal_pytorchs_at_their_corners(name):
    def evaluate(lib):
        x = lib.tensor([-7, -3, -1, 0, 3, 4, 6, 7, np.inf], requires_grad=True)
        y = getattr(lib.nn.functional, name)(x * 1, inplace=True)
        return y.detach().numpy(), lib.autograd.grad(y.sum(), x)[0].numpy()

    np.testing.assert_allclose(evaluate(pullback), evaluate(torch), rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "settings"),
    [("leaky_relu", (0.2,)), ("leaky_relu", (0,)), ("elu", (2,)), ("celu", (2,)), ("hardtanh", ())],
)
def test_activations_in_place_write_through_a_view(name, settings):
    def evaluate(lib):
        x = lib.tensor([-5, -7, -1, -0.5, 0, 0.5, 1, 7], requires_grad=True)
        y = x * 1
        view = y[1:]
        assert getattr(lib.nn.functional, name)(view, *settings, inplace=True) is view
        return y.detach().numpy(), lib.autograd.grad((y * lib.arange(8)).sum(), x)[0].numpy()

    np.testing.assert_allclose(evaluate(pullback), evaluate(torch), rtol=1e-6, atol=1e-6)


def test_leaky_relu_in_place_with_a_negative_slope_has_a_gradient():
    x = pullback.tensor([-2.0, 3.0], requires_grad=True)
    pullback.nn.functional.leaky_relu_(x * 1, -0.5).sum().backward()
    assert x.grad.tolist() == [-0.5, 1]


def test_the_result_of_relu6_in_place_may_be_overwritten():
    x = pullback.tensor([-2.0, 3.0, 7.0], requires_grad=True)
    pullback.nn.functional.relu6(x * 1, inplace=True).mul_(2).sum().backward()
    assert x.grad.tolist() == [0, 2, 0]
