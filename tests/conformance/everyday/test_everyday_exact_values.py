"""Results that are known exactly, on the inputs where a fast kernel's shortcut would not give them."""

import math

import pytest
import torch
import torch.nn.functional as F


def test_a_masked_convolution_ignores_the_pixels_under_its_zero_taps():
    weight = torch.randn(32, 32, 3, 3)
    weight[:, :, 2] = 0
    x = torch.randn(2, 32, 16, 16)
    changed = x.clone()
    changed[:, :, 7:] = -1e4
    torch.testing.assert_close(F.conv2d(changed, weight, padding=1)[:, :, :7], F.conv2d(x, weight, padding=1)[:, :, :7])


def test_an_int64_convolution_is_exact():
    large = 2**53 + 1
    assert F.conv1d(torch.tensor([[[large, 0]]]), torch.tensor([[[1, 1]]])).item() == large


def convolution_and_gradients(x, weight, upstream):
    x, weight = x.clone().requires_grad_(), weight.clone().requires_grad_()
    out = F.conv2d(x, weight, padding=1)
    return out, *torch.autograd.grad(out, (x, weight), upstream)


def test_a_masked_convolution_passes_no_gradient_through_its_zero_taps():
    weight, upstream = torch.randn(32, 32, 3, 3), torch.randn(4, 32, 16, 16)
    weight[:, :, 2] = 0
    upstream[:, :, 7:] = 0
    assert convolution_and_gradients(torch.randn(4, 32, 16, 16), weight, upstream)[1][:, :, 7:].eq(0).all()


@pytest.mark.parametrize("operand", [0, 2])
def test_a_convolution_of_an_infinity_is_infinite(operand):
    operands = [torch.rand(4, 32, 16, 16) + 1, torch.rand(32, 32, 3, 3) + 1, torch.rand(4, 32, 16, 16) + 1]
    operands[operand][1, 2, 5, 6] = math.inf
    expected = convolution_and_gradients(*(each.double() for each in operands))
    torch.testing.assert_close(
        convolution_and_gradients(*operands), [each.float() for each in expected], rtol=1e-5, atol=0
    )


def test_int64_transposed_convolution_and_pooling_are_exact():
    large = 2**55 + 1
    x = torch.tensor([large, large + 3]).repeat(4).view(1, 1, 2, 2, 2)
    assert F.conv_transpose1d(x[0, :, 0, :1], torch.tensor([[[1, 1]]]))[0, 0, 1].item() == 2 * large + 3
    assert F.avg_pool2d(x[0], 2).flatten().tolist() == [large + 1] * 2
    assert F.avg_pool3d(-x, 2).item() == -large - 1
    assert F.avg_pool3d(x, 2, padding=1, count_include_pad=False).equal(x)


@pytest.mark.parametrize("fill", [torch.finfo(torch.float32).min, -1e9])
@pytest.mark.parametrize(("queries", "keys"), [(2, 5), (32, 32), (70, 150)])
@pytest.mark.parametrize("dimensions", [3, 4])
@pytest.mark.beyond_pytorch("its kernel for four dimensions loses the sum")
def test_attention_has_the_gradient_of_its_formula_where_a_row_is_wholly_masked(fill, queries, keys, dimensions):
    batch = (1, 2)[4 - dimensions :]
    inputs = query, key, value = [torch.randn(*batch, n, 8, requires_grad=True) for n in (queries, keys, keys)]
    mask, upstream = torch.zeros(queries, keys), torch.randn(*batch, queries, 8)
    mask[[0, -1]] = fill
    results = F.scaled_dot_product_attention(*inputs, mask), (query @ key.mT / 8**0.5 + mask).softmax(-1) @ value
    torch.testing.assert_close(*((y, torch.autograd.grad(y, inputs, upstream)) for y in results), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("level", [1e9, -1e9, torch.finfo(torch.float32).min])
@pytest.mark.parametrize("name", ["cross_entropy", "log_softmax", "logsumexp", "logaddexp", "logcumsumexp"])
@pytest.mark.beyond_pytorch("logsumexp and logcumsumexp lose the sum")
def test_huge_equal_scores_share_their_gradient(name, level):
    x = torch.full((4,), level, requires_grad=True)
    {
        "cross_entropy": lambda: F.cross_entropy(x, torch.tensor(0)) + x[0],
        "log_softmax": lambda: x[0] - x.log_softmax(0)[0],
        "logsumexp": lambda: x.logsumexp(0),
        "logaddexp": lambda: torch.logaddexp(x[:2], x[2:]).sum() / 2,
        "logcumsumexp": lambda: x.logcumsumexp(0)[-1],
    }[name]().backward()
    assert x.grad.tolist() == pytest.approx([0.25] * 4)


def test_scans_and_searches_of_a_very_long_line():
    x = torch.zeros(600_000)
    x[[5, 300_000, 599_999]] = torch.tensor([1.0, 2.0, 2.0])
    assert (x.argmax().item(), x.argmin().item(), x.cumsum(0)[-1].item()) == (300_000, 0, 5)
    assert sorted(x.topk(3).indices.tolist()) == [5, 300_000, 599_999]
    x[[400_000, 550_000]] = math.nan
    assert x.argmax().item() == x.argmin().item() == 400_000


@pytest.mark.parametrize("loss", [F.mse_loss, F.smooth_l1_loss])
def test_a_regression_loss_takes_a_bool_target(loss):
    prediction, target = torch.randn(5), torch.tensor([True, False, True, True, False])
    torch.testing.assert_close(loss(prediction, target), loss(prediction, target.float()))


def test_logits_may_be_written_between_cross_entropy_and_backward():
    weight, labels = torch.randn(3, 5, requires_grad=True), torch.tensor([0, 4, 2])
    (expected,) = torch.autograd.grad(F.cross_entropy(weight * 2, labels), weight)
    logits = weight * 2
    loss = F.cross_entropy(logits, labels)
    logits[:, 0] = -torch.inf
    loss.backward()
    torch.testing.assert_close(weight.grad, expected)


@pytest.mark.parametrize("way", ["data", "hooks", "compile", "second derivative"])
def test_written_logits_keep_their_gradient_in_every_mode(way):
    def gradient(write):
        def loss_of(weight):
            logits = weight * 2
            loss = F.cross_entropy(logits, torch.tensor([0, 4, 2]))
            if write:
                (logits.data if way == "data" else logits).mul_(3)
            return loss

        weight = torch.arange(15.0).view(3, 5).sin().requires_grad_()
        if way == "hooks":
            with torch.autograd.graph.saved_tensors_hooks(lambda x: x, lambda x: x):
                loss = loss_of(weight)
        else:
            loss = (torch.compile(loss_of) if way == "compile" else loss_of)(weight)
        if way == "second derivative":
            loss = torch.autograd.grad(loss, weight, create_graph=True)[0].square().sum()
        return torch.autograd.grad(loss, weight)

    torch.testing.assert_close(gradient(True), gradient(False))


@pytest.mark.parametrize("name", ["unique", "unique_consecutive", "bincount", "histogram"])
@pytest.mark.beyond_pytorch("their derivatives are not implemented")
def test_a_gradient_through_counting_is_not_dropped(name):
    x = torch.tensor([1.0, 2.0, 3.0], requires_grad=True)
    out = {
        "unique": x.unique,
        "unique_consecutive": x.unique_consecutive,
        "bincount": lambda: torch.bincount(torch.tensor([0, 1, 1]), x),
        "histogram": lambda: torch.histogram(x.detach(), 2, weight=x).hist,
    }[name]()
    (out.sum() + x.sum()).backward()
    assert x.grad.tolist() == [2, 2, 2]


def test_group_norm_refuses_one_value_for_each_group():
    with pytest.raises(ValueError, match="more than 1 value"):
        torch.nn.GroupNorm(3, 3)(torch.ones(1, 3, 1))
