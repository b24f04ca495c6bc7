"""uint16, uint32 and uint64. PyTorch has few kernels for them, so NumPy is the oracle of their arithmetic."""

import io
import pickle

import numpy as np
import pytest
import torch

import pullback

every_width = pytest.mark.parametrize("name", ["uint16", "uint32", "uint64"])


def samples(name):
    top = np.iinfo(name).max
    a = np.array([top, 0, top // 2 + 1, 7, top // 2, top - 5], name)
    return a, np.array([3, 1, top, top // 2 + 2, 2, top - 5], name)


EXPRESSIONS = {
    "wrapping": lambda lib, a, b: a * b + a - b,
    "floor_divide": lambda lib, a, b: a // b,
    "remainder": lambda lib, a, b: a % b,
    "less": lambda lib, a, b: a < b,
    "less_than_number": lambda lib, a, b: a < int(b[2]) - 1,
    "maximum": lambda lib, a, b: lib.maximum(a, b),
    "abs": lambda lib, a, b: abs(a),
    "sign": lambda lib, a, b: lib.sign(a),
    "shifts": lambda lib, a, b: (a >> 3) ^ (b << 2) & ~a,
    "gcd": lambda lib, a, b: lib.gcd(a, b),
    "extremes": lambda lib, a, b: lib.stack([a.max(), a[1:].min(), b.min()]),
    "argmax": lambda lib, a, b: lib.stack([a[1:].argmax(), b.argmin()]),
    "argsort": lambda lib, a, b: a.argsort(),
    "unique": lambda lib, a, b: lib.unique(lib.concatenate([a, b])),
    "searchsorted": lambda lib, a, b: lib.searchsorted(lib.unique(a), b),
    "where": lambda lib, a, b: lib.where(a > b, a, b),
    "product": lambda lib, a, b: a[None] @ b[:, None],
    "float": lambda lib, a, b: lib.asarray(a, dtype=lib.float64),
}


@every_width
@pytest.mark.parametrize("expression", EXPRESSIONS)
@pytest.mark.parametrize("compiled", [False, True])
def test_arithmetic_is_numpys(name, expression, compiled):
    a, b = samples(name)

    def function(x, y):
        return EXPRESSIONS[expression](pullback, x, y)

    found = (pullback.compile(function) if compiled else function)(pullback.from_numpy(a), pullback.from_numpy(b))
    expected = EXPRESSIONS[expression](np, a, b)
    assert found.numpy().dtype == expected.dtype and found.tolist() == expected.tolist()


@every_width
def test_values_pass_whole_between_python_and_tensors(name):
    values, dtype = samples(name)[0].tolist(), getattr(pullback, name)
    tensor = pullback.tensor(values, dtype=dtype)
    assert tensor.tolist() == values and tensor[0].item() == values[0] == pullback.iinfo(dtype).max
    assert pullback.full((1,), values[0], dtype=dtype).tolist() == values[:1]
    assert pullback.tensor([float(values[2])], dtype=pullback.float64).to(dtype).item() == values[2]
    original = torch.tensor(values, dtype=getattr(torch, name))
    assert (repr(tensor), tensor.type()) == (repr(original), original.type())


@every_width
@pytest.mark.parametrize(("source", "target"), [(pullback, torch), (torch, pullback), (pullback, pullback)])
def test_files_and_dlpack_keep_the_dtype(name, source, target):
    values = samples(name)[0]
    file = io.BytesIO()
    source.save(source.from_numpy(values)[1:], file)
    file.seek(0)
    for found in (target.load(file), target.from_dlpack(source.from_numpy(values)[1:])):
        assert found.dtype is getattr(target, name) and found.tolist() == values[1:].tolist()
    assert pickle.loads(pickle.dumps(pullback.from_numpy(values))).tolist() == values.tolist()


def test_promotion_finds_a_dtype_that_holds_both_or_refuses():
    assert pullback.promote_types(pullback.uint16, pullback.int8) is pullback.int32
    assert pullback.promote_types(pullback.uint32, pullback.int32) is pullback.int64
    assert pullback.promote_types(pullback.uint64, pullback.float16) is pullback.float16
    with pytest.raises(RuntimeError, match="no dtype holds both"):
        pullback.promote_types(pullback.uint64, pullback.int8)


def test_a_number_that_would_wrap_is_refused():
    large = pullback.tensor([2**64 - 1], dtype=pullback.uint64)
    for call in (
        lambda: large > -1,
        lambda: large > pullback.tensor(-1),
        lambda: large.long() < 2**63,
        lambda: large.long() < large[0],
        lambda: pullback.tensor([2**63]),
    ):
        with pytest.raises(RuntimeError, match="overflow"):
            call()
    with pytest.raises(RuntimeError, match="pass dtype=uint64"):
        large.sum()
    assert large.sum(dtype=pullback.uint64).item() == 2**64 - 1
    with pytest.raises(IndexError):
        pullback.ones(3)[large]


@pytest.mark.parametrize("name", ["uint16", "uint32"])
def test_tokens_serve_as_indices(name):
    tokens, table = pullback.from_numpy(np.array([2, 0], name)), pullback.arange(3.0)
    assert table[tokens].tolist() == table.gather(0, tokens).tolist() == [2, 0]
    assert pullback.nn.functional.embedding(tokens, table[:, None]).tolist() == [[2], [0]]


def test_narrow_counts_repeat_more_elements_than_they_can_number():
    values = pullback.arange(70_000)
    assert values.repeat_interleave(pullback.ones_like(values, dtype=pullback.uint16)).equal(values)


@pytest.mark.parametrize("name", ["uint8", "int8", "int16", "uint16"])
def test_unique_counts_many_narrow_values(name):
    limits = np.iinfo(name)
    values = np.random.default_rng(0).choice([limits.min, 1, 5, limits.max], 70_000).astype(name)
    found = pullback.from_numpy(values).unique(return_counts=True)
    for mine, expected in zip(found, np.unique(values, return_counts=True), strict=True):
        np.testing.assert_array_equal(mine.numpy(), expected, strict=True)
