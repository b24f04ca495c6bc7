"""Killed at any moment, from start-up to the middle of a save, a run resumes to the same bits."""

import contextlib
import os
import random
import signal
import time

import pytest
from cli_support import TINY, log_of, start, succeed, wait_for_step, weights_of
from processes import assert_all_end, children_of

KILLS, STEPS = 50, 2000


def family_of(pid):
    """A process and its descendants, as far as they are still there."""
    with contextlib.suppress(OSError):
        return [pid, *(member for child in children_of(pid) for member in family_of(child))]
    return []


@pytest.mark.parametrize("ranks", [(), ("--data-parallel", 2, "--shard")], ids=["one rank", "two ranks"])
def test_fifty_kills_change_nothing(text, tmp_path, ranks):
    train = ("train", "--text", text, *TINY, *ranks, "--steps", STEPS, "--dropout", 0.1, "--eval-every", 50)
    succeed(*train, "--out", tmp_path / "whole")
    folder, draw, step = tmp_path / "killed", random.Random(0), 0
    for _ in range(KILLS):
        with start(*train, "--resume", "--save-every", 1, "--out", folder) as process:
            if draw.random() < 0.2:
                time.sleep(draw.uniform(0, 0.2))
            else:
                wait_for_step(process, folder, step + 3)
                time.sleep(draw.uniform(0, 0.01))
            family = family_of(process.pid)
            for pid in draw.sample(family, len(family)):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
        assert_all_end(family)
        log = folder / "log.jsonl"
        step = log.read_bytes().count(b"\n") if log.exists() else 0
    assert 0 < step < STEPS
    succeed(*train, "--resume", "--save-every", 0, "--out", folder)
    assert weights_of(folder) == weights_of(tmp_path / "whole")
    assert log_of(folder) == log_of(tmp_path / "whole")
