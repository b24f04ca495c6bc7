"""`pullback train` on a model that does not fit into the memory that one process may have."""

import json
import resource
import shutil
import signal
import subprocess
import sys
import time
from functools import partial

import pytest

MIB = 1 << 20
MODEL = ("--layers", 48, "--heads", 4, "--width", 384)
WEIGHTS = 325 * MIB
RUN = ("--context", 8, "--batch", 4, "--steps", 3, "--eval-batches", 1, "--sample-tokens", 2, "--threads", 1)


def start(*args, limit=None):
    """Each process of the job gets the limit, which counts all the private memory that it maps."""
    return subprocess.Popen(
        [sys.executable, "-m", "pullback", *map(str, args)],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        preexec_fn=limit and partial(resource.setrlimit, resource.RLIMIT_DATA, (limit, limit)),  # noqa: PLW1509
    )


def finish(job, status=0):
    output = job.communicate(timeout=600)[0]
    assert job.returncode == status, output
    return output


def assert_trains_only_when_spread(flags, spread, limit, out):
    assert "out of memory" in finish(start("train", *flags, *RUN, "--out", out, limit=limit), 1)

    log = out / "log.jsonl"
    with start("train", *flags, *RUN, *spread, "--out", out, limit=limit) as job:
        while job.poll() is None and not (log.exists() and '"loss"' in log.read_text()):
            time.sleep(0.005)
        job.send_signal(signal.SIGTERM)
        assert "stopped and saved" in finish(job, 128 + signal.SIGTERM)
    assert any(out.glob("optimizer-*"))

    output = finish(start("train", "--resume", *spread, "--out", out, limit=limit))
    assert "resuming after step" in output and "sample:" in output
    assert json.loads(log.read_text().splitlines()[-1])["step"] == 3
    assert finish(start("generate", out, "--prompt", "It was", "--tokens", 2)).startswith("It was")


@pytest.fixture
def out(tmp_path):
    yield tmp_path / "out"
    shutil.rmtree(tmp_path)  # A checkpoint takes a gigabyte.


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    folder = tmp_path_factory.mktemp("base")
    finish(start("train", *MODEL, *RUN, "--steps", 0, "--out", folder))
    assert WEIGHTS < (folder / "model.safetensors").stat().st_size < WEIGHTS + MIB
    yield folder
    shutil.rmtree(folder)


@pytest.mark.parametrize(
    "spread",
    [
        "--data-parallel 4 --shard",
        "--tensor-parallel 4",
        "--pipeline-parallel 4",
        "--data-parallel 2 --shard --pipeline-parallel 2 --schedule zb-h1",
    ],
)
def test_four_ranks_train_with_no_room_for_another_copy_of_the_weights(spread, out):
    """A quarter of the weights, of their gradients and of AdamW's two moments is as large as all the weights."""
    assert_trains_only_when_spread((*MODEL, "--accumulate", 2), spread.split(), WEIGHTS * 3 // 2, out)


def test_eight_ranks_fine_tune_weights_that_alone_exceed_the_limit(base, out):
    spread = ("--data-parallel", 2, "--shard", "--tensor-parallel", 2, "--pipeline-parallel", 2)
    assert_trains_only_when_spread(("--init", base), spread, WEIGHTS * 9 // 10, out)


def test_four_ranks_train_an_adapter_on_weights_that_alone_exceed_the_limit(base, out):
    spread = ("--data-parallel", 4, "--shard")
    assert_trains_only_when_spread(("--init", base, "--lora", 4), spread, WEIGHTS * 2 // 3, out)
