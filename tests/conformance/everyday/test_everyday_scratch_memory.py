"""Ops on narrow integers need no temporary that is many times their input."""

import resource

import pytest
import torch

COUNT = 20_000_000


OPS = {
    "argmax": torch.argmax,
    "random_": torch.Tensor.random_,
    "bincount": torch.bincount,
    "shift": lambda x: x >> 4,
    "cumsum": lambda x: x.cumsum(0, dtype=torch.uint8),
    "median": torch.median,
    "unique": torch.unique,
    "max": lambda x: x.max(0),
}


def resident_bytes():
    with open("/proc/self/statm") as numbers:
        return int(numbers.read().split()[1]) * resource.getpagesize()


def peak_bytes():
    with open("/proc/self/status") as lines:
        return next(1024 * int(line.split()[1]) for line in lines if line.startswith("VmHWM"))


@pytest.mark.parametrize("op", OPS)
@pytest.mark.beyond_pytorch("unique sorts with int64 positions")
def test_an_op_on_bytes_does_not_widen_them_all_to_int64(op):
    pixels = torch.ones(COUNT, dtype=torch.uint8)
    getattr(torch, "release_cached_memory", lambda: None)()
    with open("/proc/self/clear_refs", "w") as peak:
        peak.write("5")
    before = resident_bytes()
    OPS[op](pixels)
    assert (peak_bytes() - before) / COUNT < 3
