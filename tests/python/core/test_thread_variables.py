"""The environment sets the size of the team of threads."""

import os
import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({"OMP_NUM_THREADS": "3"}, 3),
        ({"OMP_THREAD_LIMIT": "1"}, 1),
        ({"OMP_NUM_THREADS": "5", "OMP_THREAD_LIMIT": "3"}, 3),
    ],
)
def test_the_team_starts_with_the_size_that_openmp_would_have(variables, expected):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OMP_")} | variables
    command = [sys.executable, "-c", "import pullback; print(pullback.get_num_threads())"]
    assert int(subprocess.check_output(command, env=environment, timeout=60)) == expected
