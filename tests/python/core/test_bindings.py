"""What the extension makes of Python's own objects, keywords and lifetimes."""

import array
import subprocess
import sys

import pytest
import torch

import pullback


@pytest.mark.parametrize(
    "data", [array.array("f", [1, 2]), array.array("i", [1, 2]), [array.array("d", [1, 2])], memoryview(b"ab")]
)
def test_a_buffer_that_is_not_numpys_counts_as_a_sequence(data):
    ours, theirs = pullback.tensor(data), torch.tensor(data)
    assert (ours.tolist(), str(ours.dtype)) == (theirs.tolist(), str(theirs.dtype))


@pytest.mark.parametrize("library", [pullback, torch])
def test_an_in_place_op_refuses_out_before_it_writes(library):
    target = library.ones(2)
    with pytest.raises(TypeError, match="unexpected keyword argument 'out'"):
        target.add_(1, out=library.ones(2))
    assert target.tolist() == [1, 1]


@pytest.mark.parametrize("library", [pullback, torch])
def test_requires_grad_must_be_a_bool(library):
    with pytest.raises(TypeError, match="'requires_grad' must be bool, not int"):
        library.zeros(2, requires_grad=1)


def test_ops_go_on_after_a_running_profiler_is_dropped():
    program = """
import gc, pullback
pullback.profiler.profile().start()
gc.collect()
reused = [bytearray(b"x" * size) for size in range(300) for _ in range(20)]
print((pullback.ones(2) + 1).tolist())
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True)
    assert result.stdout == "[2.0, 2.0]\n"
