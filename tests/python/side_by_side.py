"""Runs one scenario on Pullback and on PyTorch, and compares what it returns."""

import zlib
from collections.abc import Mapping

import numpy as np
import pytest
import torch

import pullback


def agrees(scenario):
    """Calls `scenario(library)` on both. Tensors must be close, and everything else equal."""
    _compare(scenario(pullback), scenario(torch), "result")


def fails_alike(scenario, match):
    """Pullback must raise the type of error that PyTorch does, with a message that fits `match`."""
    with pytest.raises(Exception) as expected:  # noqa: PT011
        scenario(torch)
    with pytest.raises(expected.type, match=match):
        scenario(pullback)


def values(library, *shape, seed=0):
    """The same float64 numbers in either library."""
    return library.tensor(np.random.default_rng(seed).standard_normal(shape))


def seeded(library, module):
    """Makes `module` float64, with weights that depend only on their names."""
    with library.no_grad():
        for name, parameter in module.double().named_parameters():
            parameter.copy_(values(library, *parameter.shape, seed=zlib.crc32(name.encode())))
    return module


def _compare(actual, expected, where):
    if isinstance(expected, torch.Tensor):
        assert isinstance(actual, pullback.Tensor), where
        assert _description(actual) == _description(expected), where
        np.testing.assert_allclose(_numbers(actual), _numbers(expected), rtol=1e-7, atol=1e-10, err_msg=where)
    elif isinstance(expected, Mapping):
        assert list(actual) == list(expected), where
        for key in expected:
            _compare(actual[key], expected[key], f"{where}[{key!r}]")
    elif isinstance(expected, list | tuple):
        assert len(actual) == len(expected), where
        for i, pair in enumerate(zip(actual, expected, strict=True)):
            _compare(*pair, f"{where}[{i}]")
    else:
        assert actual == expected, where


def _description(tensor):
    return tuple(tensor.shape), str(tensor.dtype).partition(".")[2], tensor.is_sparse, tensor.requires_grad


def _numbers(tensor):
    return tensor.detach().to_dense().resolve_conj().resolve_neg().numpy()
