"""What type checkers see of the package."""

import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pullback

PACKAGE = Path(pullback.__file__).parent
PROGRAM = Path(__file__).with_name("typed_program.py")
TOOL = Path(__file__).parents[3] / "tools/op_stubs.py"


def test_the_stub_matches_the_signatures_of_the_ops():
    current = runpy.run_path(str(TOOL))["stub"]().splitlines()
    shipped = (PACKAGE / "_op_stubs.pyi").read_text().splitlines()
    assert shipped == current, "run `python tools/op_stubs.py > python/pullback/_op_stubs.pyi`"


def test_mypy_accepts_a_training_script_and_flags_its_mistakes(tmp_path):
    # mypy treats what it finds on PYTHONPATH as installed, so it needs `py.typed`.
    (tmp_path / "installed").mkdir()
    (tmp_path / "installed/pullback").symlink_to(PACKAGE)
    shutil.copy(PROGRAM, tmp_path)
    checked = subprocess.run(
        [sys.executable, "-m", "mypy", "--strict", "--config-file=", PROGRAM.name],
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(tmp_path / "installed")},
        capture_output=True,
        text=True,
        check=False,
    )
    assert checked.returncode == 0, checked.stdout + checked.stderr


def test_the_script_that_mypy_accepts_runs(tmp_path):
    program = runpy.run_path(str(PROGRAM))
    program["results_have_their_types"]()
    assert 0 <= program["train"](tmp_path) <= 1
