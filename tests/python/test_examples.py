"""The Python examples run, and print what they promise."""

import runpy
import subprocess
import sys
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_autograd_example_clips_and_separates_gradients(capsys):
    names = runpy.run_path(str(EXAMPLES / "autograd.py"))
    assert names["weight"].grad.tolist() == [-14, -20]
    assert names["per_sample"].tolist() == [[-2, -4], [-12, -20]]
    assert "StraightThroughBackward" in capsys.readouterr().out


def test_a_model_exported_from_python_trains_in_cpp(tmp_path):
    file = tmp_path / "model.safetensors"
    subprocess.run([sys.executable, EXAMPLES / "export_model.py", file], check=True)
    program = EXAMPLES.parent / "build" / "examples" / "example_train_exported"
    lines = subprocess.run([program, file], check=True, capture_output=True, text=True).stdout.splitlines()
    assert float(lines[-1].split()[-1]) < 0.1 * float(lines[0].split()[-1])
