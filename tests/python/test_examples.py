"""The Python examples run, and print what they promise."""

import runpy
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_autograd_example_clips_and_separates_gradients(capsys):
    names = runpy.run_path(str(EXAMPLES / "autograd.py"))
    assert names["weight"].grad.tolist() == [-14, -20]
    assert names["per_sample"].tolist() == [[-2, -4], [-12, -20]]
    assert "StraightThroughBackward" in capsys.readouterr().out
