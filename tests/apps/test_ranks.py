"""`pullback train` on several ranks gives one rank's losses, and resumes under another kind of parallelism."""

import json
import os
import re
import resource
import signal
import subprocess
import time
from functools import partial
from pathlib import Path

import pytest
from cli_support import log_of, made_up_text, refuse, start, succeed, wait_for_step, weights_of
from processes import children_of

MODEL = ("--layers", 4, "--heads", 2, "--width", 16, "--context", 8, "--batch", 10, "--threads", 1, "--lr", 1e-2)
STEPS = ("--steps", 8, "--eval-every", 4, "--save-every", 4, "--sample-tokens", 10)
SCHEDULES = "gpipe 1f1b interleaved-1f1b looped-bfs zb-h1 zb-h2 interleaved-zb zb-v dualpipe-v auto"


@pytest.fixture(scope="module")
def train(tmp_path_factory):
    text = tmp_path_factory.mktemp("text") / "text.txt"
    text.write_text(made_up_text(200))
    return ("train", "--text", text, *MODEL)


@pytest.fixture(scope="module")
def run_alone(train, tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    return folder, succeed(*train, *STEPS, "--out", folder)


@pytest.fixture(scope="module")
def alone(run_alone):
    return log_of(run_alone[0])


def sample_in(output):
    return re.search("sample:(.*)saved in", output, re.DOTALL)[1]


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
        "--pipeline-parallel 2 --data-parallel 2 --shard --schedule auto",
        "--pipeline-parallel 2 --tensor-parallel 2 --schedule auto",
        "--pipeline-parallel 5",  # One rank has no block.
        "--pipeline-parallel 2 --data-parallel 2 --shard --schedule zb-v --recompute",
        "--pipeline-parallel 2 --data-parallel 2 --tensor-parallel 2 --schedule zb-v --compile",
        "--pipeline-parallel 2 --data-parallel 2 --tensor-parallel 2 --schedule zb-h1 --shard --compile",
    ],
)
def test_losses_and_sample_match_one_ranks(train, alone, run_alone, tmp_path, flags):
    output = succeed(*train, *STEPS, "--out", tmp_path, *flags.split())
    assert output.count("validation loss:") == 1
    assert_same_log(log_of(tmp_path), alone)
    assert sample_in(output) == sample_in(run_alone[1])


def test_the_first_weights_are_the_same_however_they_are_spread(train, tmp_path):
    spread = ("--pipeline-parallel", 2, "--data-parallel", 2, "--shard", "--tensor-parallel", 2)
    succeed(*train, "--steps", 0, "--sample-tokens", 0, "--out", tmp_path / "alone")
    succeed(*train, "--steps", 0, "--sample-tokens", 0, "--out", tmp_path / "spread", *spread)
    assert weights_of(tmp_path / "spread") == weights_of(tmp_path / "alone")


def interrupt_at(step, folder, *args):
    """Returns how many steps the run has then taken."""
    with start(*args, "--out", folder) as job:
        wait_for_step(job, folder, step)
        job.send_signal(signal.SIGINT)
        assert "stopped and saved" in job.stdout.read()
        assert job.wait(30) == 130
    return len(log_of(folder))


def ranks_of(job):
    """Each is the child of a supervisor. Several supervisors are the children of mpirun."""
    level = [job.pid]
    while below := [child for process in level for child in children_of(process)]:
        level = below
    return level


def test_a_run_that_loses_a_rank_resumes_on_other_ranks(train, tmp_path):
    endless = (*train, "--steps", 10**6, "--warmup", 0, "--lr", 1e-3, "--save-every", 5)
    out = tmp_path / "moved"
    with start(*endless, "--out", out, "--data-parallel", 2, "--tensor-parallel", 2, "--shard") as job:
        wait_for_step(job, out, 12)
        os.kill(ranks_of(job)[-1], signal.SIGKILL)
        assert job.wait(30) != 0
    steps = (out / "log.jsonl").read_text().count("\n")
    for flags in ("--pipeline-parallel 2 --tensor-parallel 2", "--data-parallel 3 --shard"):
        steps = interrupt_at(steps + 10, out, "train", "--resume", *flags.split())
    interrupt_at(steps + 1, tmp_path / "alone", *endless)
    assert_same_log(log_of(out)[:-1], log_of(tmp_path / "alone")[: steps - 1], 5e-3)


@pytest.mark.parametrize(("ranks", "save_every"), [(2, 5), (1, 5), (1, 0)])
def test_a_killed_run_resumes_by_itself_to_the_same_bits(train, tmp_path, ranks, save_every):
    """It replaces an earlier run, which is not the one to resume."""
    run = (*train, "--steps", 200, "--dropout", 0.1, "--data-parallel", ranks, "--save-every", save_every)
    succeed(*run, "--out", tmp_path / "whole")
    out = tmp_path / "killed"
    succeed(*train, "--steps", 1, "--out", out)
    with start(*run, "--out", out, "--overwrite", "--max-restarts", 2, stderr=subprocess.PIPE) as job:
        wait_for_step(job, out if save_every else out / ".next-run", 7)
        os.kill(ranks_of(job)[-1], signal.SIGKILL)
        output, errors = job.communicate(timeout=120)
    assert job.returncode == 0 and errors.count("signal 9 (Killed); restart 1 of 2") == 1
    assert ("resuming after step" in output) == (save_every > 0)
    assert (weights_of(out), log_of(out)) == (weights_of(tmp_path / "whole"), log_of(tmp_path / "whole"))


def test_a_restart_keeps_the_default_folder(train, tmp_path):
    with start(*train, "--steps", 200, "--save-every", 5, "--max-restarts", 1, cwd=tmp_path) as job:
        wait_for_step(job, tmp_path / "out/run-1", 7)
        os.kill(ranks_of(job)[0], signal.SIGKILL)
        assert "resuming after step" in job.communicate(timeout=120)[0]
    assert job.returncode == 0 and not (tmp_path / "out/run-2").exists()


def test_a_restart_does_not_resume_a_run_that_was_refused(train, tmp_path):
    succeed(*train, *STEPS, "--out", tmp_path)
    with start(*train, *STEPS, "--out", tmp_path, "--max-restarts", 1, stderr=subprocess.PIPE) as job:
        assert job.communicate(timeout=60)[1].count("holds an earlier run") == 2
    assert job.returncode == 1


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGUSR1], ids=lambda each: each.name)
def test_signals_suspend_and_stop_a_run_without_a_restart(train, tmp_path, stop):
    with start(*train, "--steps", 10**6, "--data-parallel", 2, "--max-restarts", 1, "--out", tmp_path) as job:
        try:
            wait_for_step(job, tmp_path, 2)
            job.send_signal(signal.SIGTSTP)
            deadline = time.monotonic() + 30
            while not all(") T " in Path(f"/proc/{pid}/stat").read_text() for pid in (job.pid, *ranks_of(job))):
                assert time.monotonic() < deadline
                time.sleep(0.05)
            job.send_signal(signal.SIGCONT)
            job.stdout.close()
            wait_for_step(job, tmp_path, (tmp_path / "log.jsonl").read_text().count("\n") + 110)
            job.send_signal(stop)
            assert job.wait(30) == 128 + stop
        finally:
            job.kill()
    assert (tmp_path / f"optimizer-{log_of(tmp_path)[-1]['step']}.safetensors").exists()


def test_a_rank_that_hangs_fails_the_run_after_the_timeout(train, tmp_path):
    flags = ("--steps", 10**6, "--data-parallel", 2, "--timeout", 5, "--out", tmp_path)
    with start(*train, *flags, stderr=subprocess.PIPE) as job:
        wait_for_step(job, tmp_path, 2)
        os.kill(ranks_of(job)[-1], signal.SIGSTOP)
        assert "has timed out after 5 s" in job.communicate(timeout=60)[1]
    assert job.returncode == 1


def test_a_sharded_run_resumes_with_the_same_bits(train, tmp_path):
    spread = ("--data-parallel", 2, "--shard", "--microbatches", 2)
    run = (*train, "--steps", 60, "--accumulate", 2, "--dropout", 0.1, "--sample-tokens", 0, *spread)
    succeed(*run, "--out", tmp_path / "whole")
    interrupt_at(1, tmp_path / "stopped", *run, "--save-every", 1)
    succeed("train", "--resume", *spread, "--save-every", 0, "--out", tmp_path / "stopped")
    assert weights_of(tmp_path / "stopped") == weights_of(tmp_path / "whole")


def test_a_write_that_fails_while_the_ranks_send_their_parts_is_reported_once(train, tmp_path):
    limit = 12 << 20  # Open MPI's own files are smaller, and AdamW's state is twice as large.
    limited = partial(resource.setrlimit, resource.RLIMIT_FSIZE, (limit, limit))
    flags = ("--width", 256, "--steps", 2, "--save-every", 1, "--data-parallel", 2, "--shard", "--out", tmp_path)
    assert "File too large; no checkpoint was saved" in refuse(*train, *flags, preexec_fn=limited)
    assert not any(tmp_path.glob("*.safetensors*"))


@pytest.mark.parametrize("flags", ["--data-parallel 2 --shard", "--tensor-parallel 2", "--pipeline-parallel 2"])
def test_the_estimate_of_memory_counts_a_ranks_share(train, tmp_path, flags):
    large = ("--layers", 100, "--width", 1024, "--memory", "1G", "--out", tmp_path)
    whole = 100 * 12 * 1024**2 * 16  # Each weight has a gradient and two moments, and each of those has four bytes.
    needed = int(re.search(r"needs about (\d+) MiB", refuse(*train, *large, *flags.split()))[1]) << 20
    assert whole / 2 < needed < whole / 2 * 1.05


def test_a_real_step_is_drawn(train, tmp_path):
    flags = ("--pipeline-parallel", 2, "--microbatches", 3, "--timeline", tmp_path / "step")
    assert "the simulator predicts" in succeed(*train, *STEPS, "--out", tmp_path / "run", *flags)
    events = json.loads((tmp_path / "step.json").read_text())["traceEvents"]
    assert sum(event["ph"] == "X" for event in events) == 12
    assert (tmp_path / "step.svg").read_text().startswith("<svg")


@pytest.mark.parametrize(
    ("flags", "status", "cause"),
    [
        ("--data-parallel 3 --hosts a,b", 2, "2 hosts cannot share equally"),
        ("--tensor-parallel 3 --max-restarts 2", 2, "has only 2 heads"),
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
