"""Spatial layers keep the channels innermost if their input has them so, and compute the same either way."""

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close

LAYERS = {
    "pixel_shuffle": nn.PixelShuffle(2),
    "pixel_unshuffle": nn.PixelUnshuffle(2),
    "constant_pad": nn.ConstantPad2d(1, 0.0),
    "reflection_pad": nn.ReflectionPad2d(1),
    "group_norm": nn.GroupNorm(2, 8),
    "bilinear": nn.Upsample(scale_factor=2, mode="bilinear"),
    "nearest": nn.Upsample(scale_factor=2),
    "adaptive_max_pool": nn.AdaptiveMaxPool2d(3),
    "unpool": lambda x: F.max_unpool2d(*F.max_pool2d(x, 2, return_indices=True), 2),
    "cat_of_channel_slices": lambda x: torch.cat([*x.chunk(2, 1), x], 1),
    "cat_of_batches": lambda x: torch.cat([x, 2 * x]),
    "cat_of_rows": lambda x: torch.cat([x, 2 * x], 2),
}


@pytest.mark.parametrize("layer", LAYERS.values(), ids=LAYERS)
def test_layers_keep_channels_last(layer):
    plain = torch.randn(2, 8, 4, 4, requires_grad=True)
    kept, expected = layer(plain.contiguous(memory_format=torch.channels_last)), layer(plain)
    assert kept.is_contiguous(memory_format=torch.channels_last)
    assert_close(kept, expected)
    seed = torch.randn_like(expected)
    assert_close(torch.autograd.grad(kept, plain, seed), torch.autograd.grad(expected, plain, seed))


@pytest.mark.parametrize(
    "make",
    [
        lambda x, **options: torch.empty(x.shape, **options),
        torch.rand_like,
        torch.randn_like,
        lambda x, **options: torch.randint_like(x, 3, **options),
        lambda x, **options: x.type(torch.float64, **options),
    ],
)
def test_a_new_tensor_takes_a_memory_format(make):
    assert make(torch.ones(1, 2, 3, 4), memory_format=torch.channels_last).stride() == (24, 1, 8, 2)


def test_the_weights_of_convolutions_can_be_converted():
    weight = nn.utils.convert_conv2d_weight_memory_format(nn.Conv2d(2, 3, 2), torch.channels_last).weight
    assert weight.dim_order() == (0, 2, 3, 1)
