"""Autocast, beside PyTorch's."""

import pytest
import torch
import torch.utils.checkpoint

import pullback


def checkpointed(reentrant):
    return lambda lib, x: lib.utils.checkpoint.checkpoint(lambda x: (x @ x).sin(), x, use_reentrant=reentrant)


def without_autocast(lib, x):
    with lib.autocast("cpu", enabled=False):
        return x @ x


PROGRAMS = [
    lambda lib, x: x @ x.bfloat16(),
    lambda lib, x: x.double() @ x.double(),
    lambda lib, x: lib.addmm(x, x, x) + x,
    lambda lib, x: lib.bmm(x[None], x[None]),
    lambda lib, x: lib.nn.functional.linear(x.bfloat16(), x, x[0]),
    lambda lib, x: lib.nn.functional.scaled_dot_product_attention(x, x, x),
    lambda lib, x: lib.nn.functional.cross_entropy(x @ x, lib.tensor([0, 1])),
    lambda lib, x: lib.nn.functional.mse_loss(x @ x, x),
    lambda lib, x: x.index_copy(0, lib.tensor([1]), (x @ x)[:1]),
    lambda lib, x: (x @ x).index_copy(0, lib.tensor([1]), x[:1]),
    lambda lib, x: (x @ x).prod() + (x @ x).quantile(0.5).bfloat16(),
    lambda lib, x: lib.cdist(x @ x, x),
    lambda lib, x: x.mv(x[0]),
    checkpointed(True),
    checkpointed(False),
    without_autocast,
]


@pytest.mark.parametrize("program", PROGRAMS)
def test_dtypes_values_and_gradients(program):
    def run(lib):
        x = lib.tensor([[0.3, -0.7], [1.1, 0.2]], requires_grad=True)
        with lib.autocast("cpu"):
            result = program(lib, x)
        result.sum().backward()
        return str(result.dtype).rpartition(".")[2], [*result.flatten().tolist(), *x.grad.flatten().tolist()]

    (dtype, values), (expected_dtype, expected) = run(pullback), run(torch)
    assert dtype == expected_dtype
    assert values == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize(("cast_inputs", "expected"), [(None, pullback.bfloat16), (pullback.float32, pullback.float32)])
def test_a_custom_backward_runs_as_its_forward_did(cast_inputs, expected):
    seen = []

    class Square(pullback.autograd.Function):
        @staticmethod
        @pullback.amp.custom_fwd(device_type="cpu", cast_inputs=cast_inputs)
        def forward(ctx, x):
            return x @ x

        @staticmethod
        @pullback.amp.custom_bwd(device_type="cpu")
        def backward(ctx, grad):
            seen.append((grad.float() @ grad.float()).dtype)
            return grad

    with pullback.autocast("cpu"):
        result = Square.apply(pullback.ones(2, 2, dtype=pullback.bfloat16, requires_grad=True))
    result.sum().backward()
    assert [result.dtype, *seen] == [expected, expected]
