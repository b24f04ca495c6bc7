"""`pullback train` on several ranks gives one rank's losses, and resumes under another kind of parallelism."""

import json
import os
import signal

import pytest
from cli_support import log_of, made_up_text, refuse, start, succeed, wait_for_step
from processes import children_of

MODEL = ("--layers", 4, "--heads", 2, "--width", 16, "--context", 8, "--batch", 10, "--threads", 1, "--lr", 1e-2)
STEPS = ("--steps", 8, "--eval-every", 4, "--save-every", 4, "--sample-tokens", 5)
SCHEDULES = "gpipe 1f1b interleaved-1f1b looped-bfs zb-h1 zb-h2 interleaved-zb zb-v dualpipe-v auto"


@pytest.fixture(scope="module")
def train(tmp_path_factory):
    text = tmp_path_factory.mktemp("text") / "text.txt"
    text.write_text(made_up_text(200))
    return ("train", "--text", text, *MODEL)


@pytest.fixture(scope="module")
def alone(train, tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    succeed(*train, *STEPS, "--out", folder)
    return log_of(folder)


def assert_same_log(actual, expected, tolerance=1e-4):
    assert actual == [pytest.approx(record, rel=tolerance) for record in expected]


@pytest.mark.parametrize(
    "flags",
    [
        "--data-parallel 2",
        "--data-parallel 4 --shard",
        "--tensor-parallel 2",
        "--data-parallel 2 --tensor-parallel 2 --shard --compile",
        *(f"--pipeline-parallel 2 --schedule {name}" for name in SCHEDULES.split()),
        "--pipeline-parallel 2 --data-parallel 2 --tensor-parallel 2 --schedule zb-v --compile",
        "--pipeline-parallel 2 --data-parallel 2 --tensor-parallel 2 --schedule zb-h1 --shard --compile",
    ],
)
def test_losses_match_one_ranks(train, alone, tmp_path, flags):
    output = succeed(*train, *STEPS, "--out", tmp_path, *flags.split())
    assert output.count("validation loss:") == 1
    assert_same_log(log_of(tmp_path), alone)


def interrupt_at(step, folder, *args):
    """Returns how many steps the run has then taken."""
    with start(*args, "--out", folder) as job:
        wait_for_step(job, folder, step)
        job.send_signal(signal.SIGINT)
        assert "stopped and saved" in job.stdout.read()
        assert job.wait(30) == 130
    return len(log_of(folder))


def test_a_run_that_loses_a_rank_resumes_on_other_ranks(train, tmp_path):
    endless = (*train, "--steps", 10**6, "--warmup", 0, "--lr", 1e-3, "--save-every", 5)
    out = tmp_path / "moved"
    with start(*endless, "--out", out, "--data-parallel", 2, "--tensor-parallel", 2, "--shard") as job:
        wait_for_step(job, out, 12)
        os.kill(children_of(children_of(job.pid)[0])[-1], signal.SIGKILL)
        assert job.wait(30) != 0
    steps = (out / "log.jsonl").read_text().count("\n")
    for flags in ("--pipeline-parallel 2 --tensor-parallel 2", "--data-parallel 3 --shard"):
        steps = interrupt_at(steps + 10, out, "train", "--resume", *flags.split())
    interrupt_at(steps + 1, tmp_path / "alone", *endless)
    assert_same_log(log_of(out)[:-1], log_of(tmp_path / "alone")[: steps - 1], 5e-3)


def test_a_real_step_is_drawn(train, tmp_path):
    flags = ("--pipeline-parallel", 2, "--microbatches", 3, "--timeline", tmp_path / "step")
    assert "the simulator predicts" in succeed(*train, *STEPS, "--out", tmp_path / "run", *flags)
    events = json.loads((tmp_path / "step.json").read_text())["traceEvents"]
    assert sum(event["ph"] == "X" for event in events) == 12
    assert (tmp_path / "step.svg").read_text().startswith("<svg")


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        ("--tensor-parallel 3", 2, "has only 2 heads"),
        ("--data-parallel 2 --microbatches 6", 2, "cuts it into 12 pieces"),
        ("--pipeline-parallel 2 --schedule fast", 2, "must be a CSV file"),
        ("--data-parallel 2 --text /dev/stdin", 1, "not a stream"),
        ("--data-parallel 2 --lr 1e30", 1, "try a lower --lr"),
    ],
)
def test_an_error_is_reported_once(train, tmp_path, flags, status, cause):
    assert cause in refuse(*train, *STEPS, "--out", tmp_path, *flags.split(), status=status)


def test_bfloat16_follows_float32_closely_but_not_exactly(train, alone, tmp_path):
    succeed(*train, *STEPS, "--out", tmp_path, "--bf16", "--tensor-parallel", 2)
    assert_same_log(log_of(tmp_path), alone, 0.05)
    assert log_of(tmp_path)[-1]["loss"] != pytest.approx(alone[-1]["loss"], rel=1e-6)
