"""Comparison of Pullback's tensors with PyTorch's, and with each other."""

import numpy as np
import torch

# Relative and absolute: a few roundings of numbers near 1, as the two libraries order their sums differently.
TOLERANCES = {"float64": 1e-12, "float32": 4e-6, "float16": 4e-3, "bfloat16": 3e-2}
TOLERANCES |= {"complex128": 1e-12, "complex64": 1e-5}
REFUSALS = (RuntimeError, TypeError, ValueError, IndexError)


def dtype_name(tensor):
    return str(tensor.dtype).rpartition(".")[2]


def describe(tensors):
    return [(dtype_name(tensor), tuple(tensor.shape)) for tensor in tensors]


def elements(tensor):
    return (tensor.double() if tensor.is_floating_point() else tensor).detach().resolve_conj().resolve_neg().numpy()


def assert_same(actual, expected, note=""):
    """The tensors of two sequences have equal dtypes and shapes, and elements as close as their dtype allows."""
    assert describe(actual) == describe(expected), f"{note}: {describe(actual)} != {describe(expected)}"
    for ours, theirs in zip(actual, expected, strict=True):
        tolerance = TOLERANCES.get(dtype_name(theirs))
        a, b = elements(ours), elements(theirs)
        same = np.array_equal(a, b) or (tolerance and np.allclose(a, b, tolerance, tolerance, equal_nan=True))
        assert same, f"{note}: {a.tolist()} != {b.tolist()}"


def answers(compute, dtypes):
    """Each dtype for which PyTorch accepts `compute(torch, dtype)`, with its answer."""
    for dtype in dtypes:
        try:
            expected = compute(torch, dtype)
        except REFUSALS:
            continue
        yield dtype, expected
