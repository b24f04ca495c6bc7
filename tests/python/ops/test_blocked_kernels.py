"""Operands large enough for several threads, tiles and blocks of lines, whose edges are ragged."""

import numpy as np
import pytest
import torch

import pullback

CALLS = {
    "cumsum": lambda x, i, axis: x.nan_to_num().cumsum(axis),
    "cumsum in place": lambda x, i, axis: x.nan_to_num().long().cumsum_(axis),
    "argmax": lambda x, i, axis: x.argmax(axis),
    "argmin": lambda x, i, axis: x.nan_to_num().long().argmin(axis),
    "amin": lambda x, i, axis: x.amin(axis),
    "topk": lambda x, i, axis: x.topk(2, axis).values,
    "smallest": lambda x, i, axis: x.topk(2, axis, largest=False).values,
    "sort": lambda x, i, axis: x.sort(dim=axis, stable=True).indices,
    "gather": lambda x, i, axis: x.gather(axis, i),
    "scatter_add": lambda x, i, axis: x.scatter_add(axis, i, x),
    "index_select": lambda x, i, axis: x.index_select(axis, i[0].contiguous()),
    "nonzero": lambda x, i, axis: (x > 100 * axis).nonzero(),
    "tril": lambda x, i, axis: x.tril(40 * axis - 9),
    "triu": lambda x, i, axis: x.triu(40 * axis - 9),
    "roll": lambda x, i, axis: x.roll(3, axis),
    "clamp": lambda x, i, axis: x.clamp(-axis, 7),
    "floor_divide": lambda x, i, axis: x.nan_to_num().long() // (7 - 10 * axis),
    "zeros": lambda x, i, axis: x.clone().fill_(-0.0 if axis else 0.0).signbit(),
}


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize("axis", [0, 1])
def test_results_equal_pytorchs(name, transposed, axis):
    rng = np.random.default_rng(0)
    values = rng.integers(-200, 200, (83, 1301)).astype(np.float32)
    values[rng.random(values.shape) < 0.0005] = np.nan
    positions = rng.integers(83, size=values.shape)

    def result(lib):
        x, i = lib.from_numpy(values), lib.from_numpy(positions)
        return CALLS[name](*((x.t(), i.t()) if transposed else (x, i)), axis).numpy()

    np.testing.assert_array_equal(result(pullback), result(torch))


MASK_CALLS = {
    "nonzero": lambda mask: mask.nonzero(),
    "select": lambda mask: mask.float()[mask],
    "sum": lambda mask: mask.sum(),
    "sum of columns": lambda mask: mask.sum(0),
    "not": lambda mask: ~mask,
    "and": lambda mask: mask & mask.flip(0),
    "half": lambda mask: mask.half(),
}


@pytest.mark.parametrize("name", MASK_CALLS)
@pytest.mark.parametrize("step", [1, 2])
def test_any_nonzero_byte_of_a_borrowed_mask_is_true(name, step):
    stored = np.random.default_rng(0).choice(np.array([0, 1, 2, 255], np.uint8), (5, 3001))
    result = MASK_CALLS[name](pullback.from_numpy(stored.view(bool))[:, ::step])
    expected = MASK_CALLS[name](torch.from_numpy(stored != 0)[:, ::step])
    np.testing.assert_array_equal(result.numpy(), expected.numpy())


def test_convolution_error_does_not_grow_with_the_channels():
    rng = np.random.default_rng(0)
    threads = pullback.get_num_threads()

    def error(channels):
        operands = [
            rng.standard_normal(shape, np.float32) for shape in [(threads, channels, 16, 16), (16, channels, 3, 3)]
        ]
        exact = torch.conv2d(*(torch.from_numpy(each).double() for each in operands)).numpy()
        result = pullback.nn.functional.conv2d(*map(pullback.from_numpy, operands)).numpy()
        return np.linalg.norm(result - exact) / np.linalg.norm(exact)

    assert error(1100) < 1.5 * error(128)
