"""The Python examples run, and print what they promise."""

import gzip
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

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


def output_on_two_ranks(name):
    in_python = [sys.executable, "-m", "pullback", "run", "--nproc-per-node", "2", EXAMPLES / name]
    command = (
        in_python if name.endswith(".py") else [EXAMPLES.parent / "build" / "examples" / f"example_{Path(name).stem}"]
    )
    return subprocess.run(command, check=True, capture_output=True, text=True, timeout=60).stdout.splitlines()


def test_sharded_examples_find_the_matrix():
    assert output_on_two_ranks("sharded.py") == [str([float(value) for value in range(8)])]
    assert float(output_on_two_ranks("sharded.cpp")[-1].split()[-1]) < 1e-4


@pytest.mark.parametrize("name", ["pipeline.py", "pipeline.cpp"])
def test_pipeline_examples_learn(name):
    losses = [float(line.split()[-1]) for line in output_on_two_ranks(name)]
    assert losses[-1] < 0.3 * losses[0]


def test_image_example_learns_pictures_whose_class_is_a_bright_row(tmp_path):
    rng = np.random.default_rng(0)
    for part, count in (("train", 2560), ("t10k", 200)):
        labels = rng.integers(10, size=count, dtype=np.uint8)
        images = rng.integers(64, size=(count, 28, 28), dtype=np.uint8)
        images[np.arange(count), 4 + 2 * labels] = 255
        (tmp_path / f"{part}-images-idx3-ubyte.gz").write_bytes(gzip.compress(bytes(16) + images.tobytes(), 1))
        (tmp_path / f"{part}-labels-idx1-ubyte.gz").write_bytes(gzip.compress(bytes(8) + labels.tobytes()))
    output = subprocess.check_output([sys.executable, EXAMPLES / "fashion_mnist.py", tmp_path], text=True)
    assert float(output.split()[-1].rstrip("%")) > 90
