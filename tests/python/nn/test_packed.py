"""Packed weights and the fused head, against PyTorch's plain ops on the unpacked weight."""

import dataclasses
import pickle

import numpy as np
import pytest
import torch

import pullback
from pullback.nn import packed
from pullback.utils.checkpoint import checkpoint

PACKINGS = ["exact", "int8", "int4"]


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, dtype=np.float32)


def leaves(library, *arrays):
    return [library.tensor(array, requires_grad=True) for array in arrays]


def error(actual, expected):
    actual, expected = actual.detach().float().numpy(), expected.detach().float().numpy()
    assert actual.shape == expected.shape
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)


def unpacked(weight):
    return torch.tensor(packed.unpack(weight).numpy())


def plain_loss(x, head, target, soft_cap=0.0, **options):
    logits = soft_cap * torch.tanh(x @ head.T / soft_cap) if soft_cap else x @ head.T
    return torch.nn.functional.cross_entropy(logits.movedim(-1, 1), torch.tensor(target), **options)


@pytest.mark.parametrize("dtype", [pullback.float32, pullback.bfloat16, pullback.float16])
def test_exact_packing_keeps_every_element_of_a_strided_weight(dtype):
    source = pullback.tensor(normal(260, 70)).to(dtype)[::2].T
    assert pullback.equal(packed.unpack(packed.pack(source)), source.float())


@pytest.mark.parametrize(("packing", "most", "bits"), [("int8", 0.015, 8.5), ("int4", 0.085, 5.0)])
def test_quantising_is_accurate_when_rows_and_columns_differ_in_size(packing, most, bits):
    sizes = pullback.tensor(np.exp(normal(256, 1)) * np.exp(normal(1, 320)))
    source = pullback.tensor(normal(256, 320))
    weight = packed.pack(source * sizes, packing)
    assert error(packed.unpack(weight) / sizes, source) < most
    assert 8 * weight.bytes.numel() < bits * source.numel()


@pytest.mark.parametrize(("packing", "most"), [("int8", 0.03), ("int4", 0.09)])
def test_a_direction_that_all_rows_share_costs_no_accuracy(packing, most):
    own, common = pullback.tensor(normal(130, 2100)), pullback.tensor((20 + normal(130, 1)) * normal(1, 2100))
    x, grad = pullback.tensor(normal(7, 2100), requires_grad=True), pullback.tensor(normal(7, 130))
    weight = packed.pack(own + common, packing)
    out = packed.linear(x, weight)
    out.backward(grad)
    assert error(packed.unpack(weight) - common, own) < most
    assert error(out - x @ common.T, x @ own.T) < most
    assert error(x.grad - grad @ common, grad @ own) < most


@pytest.mark.parametrize("packing", PACKINGS)
def test_a_weight_that_is_not_finite_spoils_its_own_outputs_only(packing):
    source = pullback.tensor(normal(5, 9))
    source[1, 2], source[3, 0], source[4] = float("nan"), float("inf"), 0
    out = packed.linear(pullback.ones(9), packed.pack(source, packing))
    assert out.isfinite().tolist() == [True, False, True, False, True]


@pytest.mark.parametrize("packing", PACKINGS)
def test_embedding_reads_the_rows_of_a_pickled_weight(packing):
    weight, ids = packed.pack(pullback.tensor(normal(70, 9)), packing), pullback.tensor([[69, 0], [3, 3]])
    assert pullback.equal(packed.embedding(ids, pickle.loads(pickle.dumps(weight))), packed.unpack(weight)[ids])


RUNNERS = {
    "eager": lambda function: function,
    "compiled": pullback.compile,
    "checkpointed": lambda function: lambda *args: checkpoint(function, *args, use_reentrant=False),
    "reentrant": lambda function: lambda *args: checkpoint(function, *args, use_reentrant=True),
}


@pytest.mark.parametrize("packing", PACKINGS)
@pytest.mark.parametrize("runner", RUNNERS)
def test_a_small_model_has_the_gradients_of_plain_ops(packing, runner):
    first, table = (packed.pack(0.1 * pullback.tensor(normal(*shape)), packing) for shape in [(70, 70), (90, 70)])
    arrays, ids = (normal(70), 0.1 * normal(4, 70), normal(70, 4), normal(6, 70)), [5, 89, 0, 5, 7, 1]
    target = [3, -100, 89, 0, -100, 2]

    def model(bias, a, b, shift):
        hidden = packed.lora_linear(packed.embedding(pullback.tensor(ids), table) + shift, first, bias, a, b, 0.5)
        return packed.linear_cross_entropy(packed.linear(hidden.tanh(), first, bias), table, pullback.tensor(target))

    ours, theirs = leaves(pullback, *arrays), leaves(torch, *arrays)
    bias, a, b, shift = theirs
    x = unpacked(table)[ids] + shift
    hidden = (x @ unpacked(first).T + bias + 0.5 * x @ a.T @ b.T).tanh() @ unpacked(first).T + bias
    losses = RUNNERS[runner](model)(*ours), plain_loss(hidden, unpacked(table), target)
    for loss in losses:
        loss.backward()
    for pair in [losses, *((mine.grad, other.grad) for mine, other in zip(ours, theirs, strict=True))]:
        assert error(*pair) < (1e-5 if packing == "exact" else 0.05)


@pytest.mark.parametrize("trains", [(0,), (1,), (2,), (1, 2)])
def test_lora_gives_any_subset_of_its_gradients(trains):
    source, arrays = normal(7, 9), (normal(9), normal(2, 9), normal(7, 2))
    ours, theirs = (
        [each.tensor(v, requires_grad=i in trains) for i, v in enumerate(arrays)] for each in (pullback, torch)
    )
    packed.lora_linear(ours[0], packed.pack(pullback.tensor(source)), None, *ours[1:], 3.0).square().sum().backward()
    ((torch.tensor(source) + 3 * theirs[2] @ theirs[1]) @ theirs[0]).square().sum().backward()
    assert all(error(ours[i].grad, theirs[i].grad) < 1e-5 for i in trains)


@pytest.mark.parametrize("frozen", [False, True])
def test_second_derivatives_and_transforms_match_plain_ops(frozen):
    source, arrays, target = 0.3 * normal(9, 9), (normal(3, 9), 0.3 * normal(2, 9), normal(9, 2)), [1, -100, 8]
    weight = packed.pack(pullback.tensor(source))

    def ours(x, a, b):
        head = weight if frozen else pullback.tensor(source) + b @ a
        return packed.linear_cross_entropy(
            packed.lora_linear(x, weight, None, a, b, 0.5), head, pullback.tensor(target), soft_cap=4
        )

    def theirs(x, a, b):
        matrix = torch.tensor(source)
        return plain_loss(x @ (matrix + 0.5 * b @ a).T, matrix if frozen else matrix + b @ a, target, 4)

    def derivatives(library, loss):
        x, a, b = inputs = leaves(library, *arrays)
        slopes = library.autograd.grad(loss(*inputs), inputs, create_graph=True)
        yield from library.autograd.grad(sum(slope.square().sum() for slope in slopes), inputs)
        yield library.func.jvp(loss, (x, a, b), (x, a, b))[1]
        yield library.func.vmap(library.func.grad(loss), (0, None, None))(library.stack([x, 2 * x]), a, b)

    for pair in zip(derivatives(pullback, ours), derivatives(torch, theirs), strict=True):
        assert error(*pair) < 1e-4


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize(("soft_cap", "dtype"), [(0.0, np.float32), (5.0, np.float32), (5.0, np.float64)])
def test_a_head_that_trains_matches_cross_entropy_over_several_blocks(reduction, soft_cap, dtype):
    target = np.random.default_rng(0).integers(1700, size=(2, 350))
    target[:, ::7] = 3
    options = {"ignore_index": 3, "reduction": reduction, "soft_cap": soft_cap}
    ours, theirs = (
        leaves(each, normal(2, 350, 8).astype(dtype), normal(1700, 8).astype(dtype)) for each in (pullback, torch)
    )
    losses = (
        packed.linear_cross_entropy(*ours, pullback.tensor(target), **options),
        plain_loss(*theirs, target, **options),
    )
    for loss in losses:
        loss.square().sum().backward()
    for pair in [losses, (ours[0].grad, theirs[0].grad), (ours[1].grad, theirs[1].grad)]:
        assert error(*pair) < 1e-5


@pytest.mark.parametrize("packing", PACKINGS)
def test_the_head_shows_bad_features_in_labelled_rows_only(packing):
    head, x = packed.pack(pullback.tensor(normal(20, 6)), packing), pullback.tensor(normal(4, 6))
    x[0, 0], x[1, 0], x[2, 0] = float("nan"), float("inf"), float("nan")
    losses = packed.linear_cross_entropy(x, head, pullback.tensor([1, 1, -100, 1]), reduction="none")
    assert losses.isfinite().tolist() == [False, False, True, True]


def test_the_gradient_of_a_head_is_right_for_huge_logits():
    x, head = leaves(pullback, [[1e4]], [[1e3], [1e3], [1e3], [-1e3]])
    packed.linear_cross_entropy(x, head, pullback.tensor([3])).backward()
    assert head.grad.flatten().tolist() == pytest.approx([1e4 / 3] * 3 + [-1e4])


@pytest.mark.parametrize("packing", PACKINGS)
@pytest.mark.parametrize(("rows", "outputs", "inputs"), [(0, 3, 4), (2, 0, 4), (2, 3, 0)])
def test_any_size_may_be_zero(packing, rows, outputs, inputs):
    weight, x = packed.pack(pullback.ones(outputs, inputs), packing), pullback.ones(rows, inputs, requires_grad=True)
    out = packed.linear(x, weight, pullback.ones(outputs))
    out.sum().backward()
    assert pullback.equal(out, pullback.ones(rows, outputs))
    assert pullback.equal(x.grad, pullback.zeros(rows, inputs))


def test_a_mean_over_no_labels_is_nan_with_a_gradient_of_zero():
    x, head = leaves(pullback, normal(2, 6), normal(20, 6))
    loss = packed.linear_cross_entropy(x, head, pullback.tensor([-100, -100]))
    loss.backward()
    assert loss.isnan() and not x.grad.any() and not head.grad.any()


@pytest.mark.parametrize("packing", PACKINGS)
def test_bytes_may_lie_at_any_address(packing):
    weight, x = packed.pack(pullback.tensor(normal(5, 9)), packing), pullback.tensor(normal(2, 9))
    moved = dataclasses.replace(weight, bytes=pullback.cat([weight.bytes[:1], weight.bytes])[1:])
    assert pullback.equal(packed.linear(x, moved), packed.linear(x, weight))


def test_bad_arguments_are_named():
    weight, x, ids = packed.pack(pullback.ones(5, 9), "int4"), pullback.ones(2, 9), pullback.tensor([0, 5])
    for kind, message, call in [
        (ValueError, "not a packing", lambda: packed.pack(x, "int3")),
        (ValueError, "must be a matrix", lambda: packed.pack(x[0])),
        (RuntimeError, "got float64", lambda: packed.pack(x.double())),
        (TypeError, "expected a PackedWeight", lambda: packed.linear(x, x)),
        (ValueError, "uint8 vector", lambda: packed.linear(x, dataclasses.replace(weight, packing="int8"))),
        (ValueError, "cannot have the shape", lambda: packed.unpack(dataclasses.replace(weight, outputs=2**62))),
        (RuntimeError, "rows of 9 elements", lambda: packed.linear(x.T, weight)),
        (RuntimeError, "must be float32", lambda: packed.linear(x.double(), weight)),
        (RuntimeError, "the bias", lambda: packed.linear(x, weight, x[0])),
        (RuntimeError, r"a must be \[rank, 9\]", lambda: packed.lora_linear(x, weight, None, x, x, 1.0)),
        (IndexError, "id 5 is out of range", lambda: packed.embedding(ids, weight)),
        (IndexError, "target 5 is out of bounds", lambda: packed.linear_cross_entropy(x, weight, ids)),
        (ValueError, "one target for each row", lambda: packed.linear_cross_entropy(x, weight, ids[:1])),
        (ValueError, "soft_cap", lambda: packed.linear_cross_entropy(x, weight, ids, soft_cap=-1)),
        (ValueError, "reduction", lambda: packed.linear_cross_entropy(x, weight, 0 * ids, reduction="max")),
    ]:
        with pytest.raises(kind, match=message):
            call()
