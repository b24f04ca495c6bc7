"""Storages, DLPack, buffers, the older tensor types and printing options."""

import gc

import numpy as np
import pytest
import torch
from side_by_side import agrees, fails_alike

import pullback


@pytest.mark.parametrize(("source", "target"), [(pullback, torch), (torch, pullback)], ids=["out", "in"])
@pytest.mark.parametrize("dtype", ["bool", "uint8", "int16", "float16", "bfloat16", "float64"])
def test_dlpack_shares_a_strided_tensor_and_keeps_it_alive(source, target, dtype):
    original = source.zeros(3, 4, dtype=getattr(source, dtype))
    shared = target.from_dlpack(original.t()[1:])
    original[2, 1] = 1
    del original
    gc.collect()
    assert shared.dtype is getattr(target, dtype) and shared.tolist() == [[0, 0, 1], [0, 0, 0], [0, 0, 0]]


def test_a_capsule_serves_once():
    capsule = pullback.utils.dlpack.to_dlpack(pullback.ones(2))
    assert pullback.from_dlpack(capsule).tolist() == [1, 1]
    with pytest.raises(RuntimeError, match="not been used"):
        pullback.from_dlpack(capsule)
    fails_alike(lambda lib: lib.from_dlpack(lib.ones(1, requires_grad=True)), match="detach")


def test_a_view_as_another_dtype_shares_the_bytes():
    def scenario(lib):
        floats = lib.arange(8.0).view(2, 4)
        floats.view(lib.int32)[0, 0] = 0x40400000
        return floats, floats[1].view(lib.uint8), floats[:, 2:].view(dtype=lib.int64)

    agrees(scenario)
    fails_alike(lambda lib: lib.ones(3).view(lib.float64), match="multiple")
    fails_alike(lambda lib: lib.ones(2, 2).t().view(lib.uint8), match="stride 1")


def test_storages_and_buffers():
    def scenario(lib):
        view = lib.arange(6, dtype=lib.int16)[2:4]
        storage, buffer = view.untyped_storage(), bytearray(range(8))
        lib.frombuffer(buffer, dtype=lib.int16, offset=2, count=2)[1] = -1
        over = lib.empty(0, dtype=lib.int16).set_(storage, 1, (2, 2))
        facts = storage.nbytes(), view.data_ptr() - storage.data_ptr(), storage[2:6].tolist(), view.nbytes
        return facts, buffer, over, lib.asarray(storage[4:], dtype=lib.int16), lib.asarray([1.5])

    agrees(scenario)
    fails_alike(lambda lib: lib.frombuffer(bytearray(5), dtype=lib.int32), match="elements")


@pytest.mark.filterwarnings("ignore:__array_wrap__")  # From the oracle.
def test_numpy_functions_take_tensors():
    agrees(
        lambda lib: (np.sqrt(lib.tensor([4.0, 9])), float(np.mean(lib.ones(2).numpy())), np.float32(2) * lib.ones(2))
    )


def test_operators_take_arrays_on_either_side():
    array, x = np.array([1.0, 4]), pullback.tensor([3.0, 2])
    assert (array - x).tolist() == [-2, 2] and (x < array).tolist() == [False, True]
    alias = x
    x *= array
    assert x is alias and x.tolist() == [3, 8]


def test_the_types_of_python_serve_as_dtypes():
    agrees(lambda lib: (lib.zeros(1, dtype=int), lib.tensor([2], dtype=bool), lib.ones(1).to(float)))


def test_the_older_tensor_types():
    def scenario(lib):
        x = lib.DoubleTensor([[1, 2]])
        made = (
            x.new([3]),
            x.new(2, 3).zero_(),
            lib.ByteTensor(np.int64(2)).zero_(),
            lib.FloatTensor(),
            x.new(x.shape).zero_(),
        )
        return made, x.type(), x.type("torch.LongTensor"), x.type(lib.int8), isinstance(x, lib.DoubleTensor)

    agrees(scenario)


@pytest.mark.parametrize(
    "options", [{"precision": 2}, {"threshold": 5, "edgeitems": 1}, {"linewidth": 40}, {"sci_mode": True}]
)
def test_printing_options(options):
    def scenario(lib):
        lib.set_printoptions(**options)
        try:
            return repr(lib.arange(14.0).view(2, 7) / 3)
        finally:
            lib.set_printoptions(profile="default")

    agrees(scenario)
