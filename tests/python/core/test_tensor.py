"""Tensors as Python objects: their construction, conversion and text."""

import copy
import pickle

import numpy as np
import pytest
import torch

import pullback

DATA = [
    3,
    2.5,
    True,
    [],
    [[], []],
    [1, 2.0],
    [[True], [False]],
    range(3),
    (np.float32(1), 2),
    np.float64(2),
    np.arange(6, dtype=np.int16).reshape(2, 3).T,
    [np.ones(2), np.zeros(2)],
]

PRINTED = {
    "floats": lambda lib: lib.tensor([[1.5, -2.25], [0.0, float("nan")]]),
    "whole": lambda lib: lib.ones(2, 1, 2, dtype=lib.float64),
    "scientific": lambda lib: lib.tensor([1e-6, 1.0]),
    "long": lambda lib: lib.arange(40),
    "summarised": lambda lib: lib.arange(2000).view(40, 50),
    "empty": lambda lib: lib.zeros(0, 3, dtype=lib.int64),
    "history": lambda lib: lib.ones((), requires_grad=True) * 2,
    "meta": lambda lib: lib.ones(2, device="meta"),
    "parameter": lambda lib: lib.nn.Parameter(lib.ones(2)),
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("data", DATA, ids=str)
def test_data_gives_pytorchs_shape_dtype_and_values(data):
    ours, theirs = pullback.tensor(data), torch.tensor(data)
    assert (ours.shape, str(ours.dtype), ours.tolist()) == (theirs.shape, str(theirs.dtype), theirs.tolist())


@pytest.mark.parametrize(
    "data", [[[1], [2, 3]], [1, [2]], [[1], 2], ["a"], None, [2**70], np.ones(2, dtype=np.clongdouble)], ids=str
)
def test_malformed_data_is_refused(data):
    with pytest.raises((TypeError, ValueError, OverflowError)):
        pullback.tensor(data)


def test_a_list_that_contains_itself_is_refused():
    endless = []
    endless.append(endless)
    with pytest.raises(ValueError, match="too many dimensions"):
        pullback.tensor(endless)


@pytest.mark.parametrize("name", PRINTED)
def test_text_matches_pytorch(name):
    assert repr(PRINTED[name](pullback)) == repr(PRINTED[name](torch))


def test_numpy_shares_memory_in_both_directions():
    array = np.zeros((2, 3), dtype=np.float32)
    view = pullback.from_numpy(array).t().numpy()
    view[2, 0] = 5
    assert array[0, 2] == 5


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
@pytest.mark.parametrize("dtype", [pullback.bfloat16, pullback.float64])
def test_copies_are_independent_and_keep_class_and_attributes(duplicate, dtype):
    original = pullback.nn.Parameter(pullback.tensor([1.5, 2.0], dtype=dtype))
    original.note = "kept"
    made = duplicate(original)
    original.data.zero_()
    assert (type(made), made.dtype, made.tolist(), made.requires_grad, made.note) == (
        type(original),
        dtype,
        [1.5, 2],
        True,
        "kept",
    )


def test_out_is_resized_and_returned():
    out = pullback.empty(0)
    assert pullback.add(pullback.ones(2), 1, out=out) is out
    assert out.tolist() == [2, 2]


def test_a_bad_call_names_the_argument():
    with pytest.raises(TypeError, match="argument 'dim' must be int, not str"):
        pullback.ones(2).unsqueeze("a")
    with pytest.raises(RuntimeError, match="Pullback runs on the CPU"):
        pullback.ones(2, device="cuda")


def test_an_impossible_allocation_is_an_exception():
    with pytest.raises(pullback.OutOfMemoryError):
        pullback.empty(2**55)


def test_generator_state_replays_the_same_numbers():
    state = pullback.get_rng_state()
    first = pullback.rand(3)
    pullback.set_rng_state(state)
    assert pullback.equal(first, pullback.rand(3))


@pytest.mark.parametrize("name", ["float16", "bfloat16", "float32", "float64"])
def test_finfo_matches_pytorch(name):
    ours, theirs = (lib.finfo(getattr(lib, name)) for lib in (pullback, torch))
    for field in ("bits", "eps", "max", "min", "tiny", "resolution"):
        assert getattr(ours, field) == pytest.approx(getattr(theirs, field), rel=1e-12, abs=0)


def test_a_size_reads_tensors_as_integers():
    size = pullback.Size((2, pullback.ones(3).count_nonzero()))
    assert [type(each) for each in size] == [int, int]
    assert hash(size) == hash((2, 3))


def test_cdata_tells_tensors_apart():
    x = pullback.ones(2)
    assert x._cdata == x.contiguous()._cdata
    assert x._cdata != x.detach()._cdata
