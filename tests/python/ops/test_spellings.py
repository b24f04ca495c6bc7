"""Other names and argument forms of ops, and the few places where Pullback does more than PyTorch."""

import itertools

import numpy as np
import pytest
import torch

import pullback

from .oracle import assert_same

# In these, `x` is a float32 [2, 3], `i` is the int64 [0, 1], and `m` is the library.
CALLS = """
m.einsum(x, [0, 1], x, [2, 1]); m.einsum(x, [..., 1], [1, ...]); m.einsum('ij, kj', [x, x]); m.einsum('Ba', x)
m.tensordot(x, x.T, m.tensor(1)); x.tensor_split(i, 1)[2]; m.repeat_interleave(i + 1); x.unique(); x.polygamma(2)
m.view_copy(x, (3, 2)); m.unbind_copy(x)[1]; x.narrow_copy(1, 1, 2); m.alias_copy(x); x.H; x.mH; x.adjoint()
reversed(x); x.fill_diagonal_(0); m.ones(7, 2).fill_diagonal_(3, True); m.ones(2, 2, 2).fill_diagonal_(0); x.real
x.greater(2); x.arctan_(); m.row_stack([x, x]); m.special.expit(x); m.relu_(x - 2); i.__ilshift__(3); m.special.psi(x)
x.resize_(2, 2); x.resize_(9)[:6]; x[0].resize_(5); x.resize_as_(i); x.index_put_((x > 2,), m.tensor(9.0))
m.tensor(m.broadcast_shapes((2, 1), 3, ())); m.arange(0.5, 3.7, 1.5, dtype=m.int64); (x > 2).square(); m.eye(3, 2)
m._foreach_maximum_([x], [x.flip(0)])[0]; m._foreach_minimum_([x], [x.flip(0)])[0]
"""


@pytest.mark.parametrize("call", [call for line in CALLS.strip().splitlines() for call in line.split("; ")])
def test_call_matches_pytorch(call):
    def result(lib):
        return [eval(call, {"x": lib.arange(1.0, 7).view(2, 3), "i": lib.arange(2), "m": lib})]

    assert_same(result(pullback), result(torch))


def test_result_type_matches_pytorch():
    def names(lib):
        values = [True, 2, 2.5, lib.ones(2, dtype=lib.int8), lib.ones((), dtype=lib.float64), lib.ones(3).half()]
        return [str(lib.result_type(a, b)).rpartition(".")[2] for a, b in itertools.product(values, values)]

    assert names(pullback) == names(torch)


def test_a_slice_with_a_negative_step_reads_as_in_numpy_and_cannot_be_assigned():
    x, bounds = pullback.arange(5), [None, -9, -5, -2, 0, 3, 4, 9]
    for key in itertools.starmap(slice, itertools.product(bounds, bounds, [-1, -3])):
        assert x[key].tolist() == x.tolist()[key]
    with pytest.raises(ValueError, match="step"):
        x[::-1] = 0


def test_wide_unsigned_arrays_become_signed_tensors_of_the_same_values():
    assert pullback.from_numpy(np.array([65535], np.uint16)).tolist() == [65535]
    assert pullback.tensor(np.array([2**32 - 1], np.uint32)).tolist() == [2**32 - 1]


def test_a_float32_norm_survives_squares_that_overflow():
    x = pullback.tensor([3e20, 4e20], requires_grad=True)
    x.norm().backward()
    assert [x.norm().item(), *x.grad.tolist()] == pytest.approx([5e20, 0.6, 0.8])


def test_a_bfloat16_embedding_counts_every_use_of_a_row():
    weight = pullback.zeros(1, 1, dtype=pullback.bfloat16, requires_grad=True)
    pullback.nn.functional.embedding(pullback.zeros(1024, dtype=pullback.int64), weight).sum().backward()
    assert weight.grad.item() == 1024
