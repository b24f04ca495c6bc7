"""`import pullback` leaves what is slow to load until a program names it."""

import subprocess
import sys

LAZY = {
    *("huggingface_hub", "jinja2", "numpy", "onnx", "scipy"),
    *("pullback.distributed", "pullback.distributions", "pullback.onnx", "pullback.profiler"),
    *("pullback.serialization", "pullback.utils.data", "pullback.utils.tensorboard"),
}


def test_importing_the_package_loads_no_large_subpackage_or_library():
    program = "import sys, pullback; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", program], text=True).split())
    assert "pullback.nn" in loaded and not loaded & LAZY
