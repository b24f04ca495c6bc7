"""tools/check_includes.py, which `make lint` runs on the library."""

import subprocess
import sys
from pathlib import Path

import pytest

TOOL = Path(__file__).parents[3] / "tools/check_includes.py"


def complaints(folder):
    result = subprocess.run([sys.executable, TOOL, folder], capture_output=True, text=True, check=False)
    assert result.returncode == bool(result.stderr)
    return result.stderr


def with_include(folder, file, header):
    path = folder / "pullback" / file
    path.parent.mkdir(parents=True)
    path.write_text(f'#include "{header}"\n')
    return folder


@pytest.mark.parametrize(
    ("file", "header"),
    [
        ("core/a.h", "pullback/ops/shape/b.h"),
        ("io/a.cpp", "pullback/optim/b.h"),
        ("ops/shape/a.cpp", "pullback/ops/linalg/b.h"),
        ("ops/shape/a.cpp", "../linalg/b.h"),
        ("compiler/passes/a.cpp", "pullback/compiler/compile.h"),
        ("nn/a.cpp", "pullback/ops/ops.h"),
    ],
)
def test_an_include_against_the_order_is_named(tmp_path, file, header):
    assert f"{file}:1: this folder may not include {header}" in complaints(with_include(tmp_path, file, header))


@pytest.mark.parametrize(
    ("file", "header"),
    [
        ("ops/shape/a.cpp", "pullback/core/b.h"),
        ("ops/shape/a.cpp", "pullback/ops/reduce/b.h"),
        ("compiler/a.cpp", "pullback/compiler/capture/b.h"),
    ],
)
def test_an_include_that_follows_the_order_passes(tmp_path, file, header):
    assert complaints(with_include(tmp_path, file, header)) == ""


def test_a_new_folder_needs_a_place_in_the_order(tmp_path):
    assert "has no row" in complaints(with_include(tmp_path, "ops/fresh/a.h", "vector"))


def test_a_folder_without_the_library_does_not_pass(tmp_path):
    assert "nothing was checked" in complaints(tmp_path)
