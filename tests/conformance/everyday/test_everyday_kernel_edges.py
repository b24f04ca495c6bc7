"""Sizes, layouts and values at which kernels are apt to go wrong."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close


@pytest.mark.beyond_pytorch("nanmean overflows")
def test_half_precision_reductions_accumulate_widely():
    assert torch.ones(10, 13, 3, 3, dtype=torch.bfloat16).transpose(2, 3).sum((0, 1, 2)).tolist() == [390] * 3
    x = torch.ones(100_000, dtype=torch.float16)
    assert (x.mean().item(), x.nanmean().item(), x.var().item()) == (1, 1, 0)


@pytest.mark.parametrize(
    "name",
    [
        "mse_loss",
        "l1_loss",
        "smooth_l1_loss",
        "huber_loss",
        "binary_cross_entropy_with_logits",
        "cross_entropy",
        "nll_loss",
        "adaptive_avg_pool",
        "logsumexp",
        "var",
        "norm",
        "rms_norm",
        "group_norm",
    ],
)
@pytest.mark.beyond_pytorch("cross_entropy, nll_loss and logsumexp overflow")
def test_float16_mean_over_many_elements_does_not_overflow(name):
    def run(x):
        if name in ("cross_entropy", "nll_loss"):
            return getattr(F, name)(x.view(-1, 2), torch.zeros(70_000, dtype=torch.long))
        if name.endswith(("loss", "logits")):
            return getattr(F, name)(x, torch.zeros_like(x))
        return {
            "adaptive_avg_pool": lambda: F.adaptive_avg_pool2d(x.view(1, 1, 350, 400), 1),
            "logsumexp": lambda: (x / 100).logsumexp(0),
            "var": lambda: x.var(),
            "norm": lambda: x.norm(),
            "rms_norm": lambda: F.rms_norm(x * 200, x.shape, eps=1e-5),
            "group_norm": lambda: F.group_norm(x.view(1, 2, -1) * 200, 1),
        }[name]()

    x = (torch.rand(140_000) * 3).half()
    assert_close(run(x).double(), run(x.double()), rtol=5e-3, atol=5e-3)


@pytest.mark.parametrize("name", ["index_reduce", "scatter_reduce", "embedding_bag"])
@pytest.mark.beyond_pytorch("index_reduce stops counting")
def test_bfloat16_mean_by_index_counts_past_256(name):
    values, index = torch.cat([torch.zeros(900), torch.ones(100)]).bfloat16(), torch.zeros(1000, dtype=torch.long)
    if name == "embedding_bag":
        found = F.embedding_bag(torch.arange(1000)[None], values[:, None], mode="mean")
    else:
        found = getattr(torch.zeros(1, dtype=torch.bfloat16), name)(0, index, values, "mean", include_self=False)
    assert found.item() == pytest.approx(0.1, rel=0.01)


@pytest.mark.parametrize(
    "name", ["embedding", "expand", "repeat", "bias", "layer_norm", "conv", "interpolate", "prelu"]
)
@pytest.mark.beyond_pytorch("three of them stop at 256")
def test_bfloat16_gradient_of_a_much_used_element_keeps_growing(name):
    w, index = torch.ones(1, dtype=torch.bfloat16, requires_grad=True), torch.zeros(1024, dtype=torch.long)
    ones = torch.ones(1024, 1, dtype=torch.bfloat16)
    out = {
        "embedding": lambda: F.embedding(index, w[None]),
        "expand": lambda: w.expand(1024),
        "repeat": lambda: w.repeat(1024),
        "bias": lambda: F.linear(ones, ones[:1], w),
        "layer_norm": lambda: F.layer_norm(ones, (1,), ones[0], w),
        "conv": lambda: F.conv1d(ones[:, None], w.view(1, 1, 1)),
        "interpolate": lambda: F.interpolate(w.view(1, 1, 1, 1), size=(32, 32)),
        "prelu": lambda: -F.prelu(-ones, w),
    }[name]()
    out.sum().backward()
    assert w.grad.item() == 1024


def test_bfloat16_scans_and_softmax_accumulate_widely():
    x = (torch.rand(1000) * 0.01 + 0.995).bfloat16()
    for op in (
        lambda t: t.cumprod(0),
        lambda t: t.cumsum(0),
        lambda t: t.softmax(0),
        lambda t: t.log_softmax(0),
        lambda t: t.logcumsumexp(0),
        lambda t: t @ t,
    ):
        assert_close(op(x).double(), op(x.double()), rtol=0.01, atol=0)


def test_float16_cosine_similarity_and_distances_of_long_vectors():
    a, b = (torch.randn(2, 512) * 20).half(), (torch.randn(2, 512) * 20).half()
    for op in (F.cosine_similarity, F.pairwise_distance, lambda p, q: F.normalize(p)):
        assert_close(op(a, b).double(), op(a.double(), b.double()), rtol=5e-3, atol=2e-3)


def test_cross_entropy_of_huge_and_masked_logits():
    assert F.cross_entropy(torch.full((1, 2), 1e8), torch.tensor([1])).item() == pytest.approx(math.log(2))
    logits = torch.full((2, 20_000), -math.inf)
    logits[0, 15_000:15_002] = 3
    logits.requires_grad_()
    loss = F.cross_entropy(logits[:1], torch.tensor([15_000]))
    loss.backward()
    assert loss.item() == pytest.approx(math.log(2))
    assert logits.grad.abs().sum().item() == pytest.approx(1)


@pytest.mark.beyond_pytorch("the row is not NaN")
def test_attention_passes_nan_on():
    for length in (4, 70):
        q, k, v = torch.randn(3, 1, 2, length, 8)
        q[0, 0, 1, 0] = math.nan
        out = F.scaled_dot_product_attention(q, k, v)
        assert out[0, 0, 1].isnan().all() and out.isnan().sum() == 8


@pytest.mark.parametrize("scale", [0.0, -1.0])
@pytest.mark.beyond_pytorch("it gives NaN")
def test_causal_attention_with_a_scale_that_is_not_positive(scale):
    q, k, v = torch.randn(3, 1, 1, 20, 8)
    scores = (q @ k.mT * scale).masked_fill(torch.ones(20, 20).triu(1).bool(), -math.inf)
    assert_close(F.scaled_dot_product_attention(q, k, v, is_causal=True, scale=scale), scores.softmax(-1) @ v)


@pytest.mark.parametrize("value", [math.nan, -math.inf])
def test_max_pooling_of_nan_and_minus_infinity(value):
    for dims in (1, 2, 3):
        for name in (f"max_pool{dims}d", f"adaptive_max_pool{dims}d"):
            x = torch.full((1, 17, *[4] * dims), value, requires_grad=True)
            out = getattr(F, name)(x, 2)
            out.backward(torch.ones_like(out))
            assert_close(out, torch.full_like(out, value), equal_nan=True)
            assert x.grad.sum() == out.numel()


@pytest.mark.parametrize("layout", [torch.contiguous_format, torch.channels_last])
@pytest.mark.parametrize("name", ["layer", "batch", "group", "instance"])
@pytest.mark.beyond_pytorch("channels-last group norm is wrong")
def test_norms_of_values_with_a_large_mean(name, layout):
    norm = {
        "layer": lambda t: F.layer_norm(t, t.shape[1:]),
        "batch": lambda t: F.batch_norm(t, None, None, training=True),
        "group": lambda t: F.group_norm(t, 2),
        "instance": F.instance_norm,
    }[name]
    x = (torch.randn(4, 4, 16, 16) + 10_000).contiguous(memory_format=layout)
    assert_close(norm(x).double(), norm(x.double()), rtol=0, atol=0.03)


def test_odd_strides_on_axes_of_size_one():
    weight, upstream = torch.randn(6, 6, 3, 3), torch.randn(5, 6, 1, 1).contiguous(memory_format=torch.channels_last)
    for op in (
        lambda t: F.group_norm(t, 2),
        lambda t: F.conv2d(t, weight, padding=1),
        lambda t: F.batch_norm(t, None, None, training=True),
        lambda t: F.max_pool2d(t, 1),
    ):
        odd = torch.randn(30).as_strided((5, 6, 1, 1), (6, 1, 999, 7)).requires_grad_()
        plain = odd.detach().flatten().clone().view(5, 6, 1, 1).requires_grad_()
        assert_close(
            *((out := op(x), torch.autograd.grad(out, x, upstream)) for x in (odd, plain)), rtol=1e-4, atol=1e-4
        )


@pytest.mark.parametrize(
    "name", ["batch_norm", "conv", "group_norm", "layer_norm", "lstm", "attention", "bag", "upsample", "transposed"]
)
def test_empty_batch_gives_zero_gradients_and_leaves_statistics(name):
    layer, x = {
        "batch_norm": lambda: (nn.BatchNorm2d(2), torch.empty(0, 2, 4, 4)),
        "conv": lambda: (nn.Conv2d(2, 2, 3), torch.empty(0, 2, 4, 4)),
        "transposed": lambda: (nn.ConvTranspose2d(2, 2, 3), torch.empty(0, 2, 4, 4)),
        "group_norm": lambda: (nn.GroupNorm(1, 2), torch.empty(0, 2, 4, 4)),
        "layer_norm": lambda: (nn.LayerNorm(4), torch.empty(0, 4)),
        "lstm": lambda: (nn.LSTM(4, 4), torch.empty(3, 0, 4)),
        "attention": lambda: (nn.TransformerEncoderLayer(4, 2, 4, batch_first=True), torch.empty(0, 3, 4)),
        "bag": lambda: (nn.EmbeddingBag(5, 2), torch.empty(0, 3, dtype=torch.long)),
        "upsample": lambda: (
            nn.Sequential(nn.PReLU(), nn.Upsample(scale_factor=2, mode="bilinear"), nn.AdaptiveAvgPool2d(1)),
            torch.empty(0, 2, 4, 4),
        ),
    }[name]()
    out = layer(x)
    (out[0] if name == "lstm" else out).sum().backward()
    assert all(p.grad.eq(0).all() for p in layer.parameters())
    assert all(buffer.isfinite().all() for buffer in layer.buffers())


def test_integer_division_by_zero_raises():
    for op in (torch.floor_divide, torch.remainder, torch.fmod):
        with pytest.raises((RuntimeError, ZeroDivisionError)):
            op(torch.tensor([4, 5]), torch.tensor([1, 0]))


def test_bfloat16_normal_samples_have_their_tails():
    assert 150 < (torch.randn(1_000_000, dtype=torch.bfloat16).abs() > 3.6).sum() < 500


def test_half_precision_sampling_respects_its_bounds():
    weights = torch.zeros(20, 100_000, dtype=torch.float16)
    weights[:, 7] = 1
    assert torch.multinomial(weights, 1).eq(7).all()
    for dtype in (torch.float16, torch.bfloat16):
        assert torch.rand(500_000, dtype=dtype).max() < 1
        assert torch.zeros(500_000, dtype=dtype).bernoulli().sum() == 0
        assert 0.0007 < F.dropout(torch.ones(500_000, dtype=dtype), 0.001).eq(0).float().mean() < 0.0013


def test_bfloat16_truncated_normal_has_no_outliers():
    x = nn.init.trunc_normal_(torch.empty(200_000, dtype=torch.bfloat16), std=0.02)
    assert x.abs().max() < 0.13 and x.float().std().item() == pytest.approx(0.02, rel=0.02)


def test_argmax_and_sums_over_an_axis_longer_than_float32_counts():
    x = torch.zeros(2**24 + 8, dtype=torch.uint8)
    x[-3] = 1
    assert x.argmax().item() == 2**24 + 5
    assert torch.ones(()).expand(2**24 + 2**20).sum().item() == 2**24 + 2**20


def test_float16_products_overflow_only_in_their_result():
    x, w = torch.tensor([300.0, -300.0] * 16).half(), torch.full((32,), 300.0).half()
    found = (
        x @ w,
        x[None] @ w[:, None],
        F.conv1d(x.view(1, 32, 1), w.view(1, 32, 1)),
        F.conv_transpose1d(x.view(1, 32, 1), w.view(32, 1, 1)),
        torch.einsum("i,i", x, w),
    )
    assert [each.item() for each in found] == [0] * 5


def test_float16_arithmetic_with_a_number_beyond_its_range():
    x = torch.tensor([0.001, 60000.0]).half()
    assert_close(
        (x[:1] * 1e5, x[1:] / 1e5, x[1:] * 1e-8),
        ((x[:1].float() * 1e5).half(), (x[1:].float() / 1e5).half(), (x[1:].float() * 1e-8).half()),
    )
    assert_close(torch.addcmul(x[:1], x[1:], x[1:], value=1e-6), torch.tensor([3600.0]).half())
    assert_close(torch.lerp(-x[1:], x[1:], 0.5), torch.zeros(1).half())


def test_clipping_float16_gradients_whose_squares_overflow():
    w = nn.Parameter(torch.ones(4, dtype=torch.float16))
    w.grad = torch.full_like(w, 1000)
    assert nn.utils.clip_grad_norm_([w], 1.0).item() == 2000
    assert w.grad.tolist() == pytest.approx([0.5] * 4, rel=0.01)


def test_masks_cross_between_numpy_and_tensors_and_scale_windows():
    import numpy as np

    x, mask = torch.arange(3), [False, True, True]
    assert x[np.array(mask)].tolist() == x[mask].tolist() == np.arange(3)[torch.tensor(mask)].tolist() == [1, 2]
    image = torch.full((40, 70), 1.5)
    image[1:, 1:] *= torch.ones(40, 70, dtype=torch.uint8)[1:, 1:]
    assert image.eq(1.5).all()
