"""Image processors resize bytes, so these pixels are a model's input."""

import numpy as np
import pytest
import torch

import pullback


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
@pytest.mark.parametrize("options", [{}, {"antialias": True}, {"align_corners": True}])
@pytest.mark.parametrize(
    "target", [{"size": (32, 32)}, {"size": (7, 9)}, {"size": (20, 5)}, {"size": (1, 61)}, {"scale_factor": 1.7}]
)
@pytest.mark.parametrize("channels", [3, 5])
def test_resized_bytes_are_those_of_pytorch(mode, options, target, channels):
    pixels = np.random.default_rng(0).integers(256, size=(2, 20, 24, channels), dtype=np.uint8)
    found, expected = (
        lib.nn.functional.interpolate(lib.from_numpy(pixels).permute(0, 3, 1, 2), mode=mode, **target, **options)
        for lib in (pullback, torch)
    )
    np.testing.assert_array_equal(found.numpy(), expected.numpy())


@pytest.mark.parametrize("scale", [1.2, 2.3])
def test_nearest_copies_or_doubles_an_image_if_its_size_says_so(scale):
    found, expected = (
        lib.nn.functional.interpolate(lib.arange(9.0).view(1, 1, 3, 3), scale_factor=scale) for lib in (pullback, torch)
    )
    assert found.tolist() == expected.tolist()
