"""MPI's own collectives, which serve larger groups and those that span machines."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

PRELUDE = """\
import datetime, time
import torch, torch.distributed as dist
dist.init_process_group("mpi", timeout=datetime.timedelta(seconds={timeout}))
rank = dist.get_rank()
"""


def run(ranks, *program, collectives="mpi"):
    command = [sys.executable, "-m", "pullback", "run", "--nproc-per-node", str(ranks), *program]
    environment = os.environ | {"PULLBACK_COLLECTIVES": collectives}
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=120, check=False)


def run_source(ranks, source, timeout=60, **options):
    return run(ranks, "-c", PRELUDE.format(timeout=timeout) + textwrap.dedent(source), **options)


@pytest.mark.parametrize("ranks", [2, 5])
def test_every_collective_is_right(ranks):
    result = run(ranks, Path(__file__).with_name("every_collective.py"))
    assert (result.returncode, result.stdout) == (0, "all are right\n"), result.stderr


def test_a_tensor_above_two_gibibytes():
    source = """
        marks, message = [0, 2**25 - 1, 2**25, 2**31 - 1, 2**31, 2**31 + 7], torch.zeros(2**31 + 8, dtype=torch.uint8)
        message[marks] = rank + 1
        dist.all_reduce(message)
        assert message[marks].tolist() == [3] * 6
    """
    assert run_source(2, source).returncode == 0


def test_a_timeout_names_the_collective_and_the_missing_rank():
    error = run_source(2, "time.sleep(50) if rank else dist.all_reduce(torch.ones(1))", timeout=0.5).stderr
    assert "all_reduce on rank 0 has timed out after 0.5 s, waiting for rank 1" in error


def test_a_group_refuses_collectives_after_one_has_timed_out():
    source = """
        group, x = dist.new_group(timeout=datetime.timedelta(seconds=0.5)), torch.ones(1)
        def attempt():
            try:
                dist.all_reduce(x, group=group)
            except RuntimeError as error:
                print(error, flush=True)
        if rank == 0:
            attempt()
        dist.barrier()
        if rank == 1:
            attempt()
        attempt()
        dist.barrier()
        assert x == 1
    """
    output = run_source(2, source).stdout
    assert "an earlier collective of this group has failed" in output
    assert "all_reduce on rank 1 has timed out after 0.5 s, although every rank has started it" in output


def test_a_rank_that_exits_early_fails_those_that_wait_for_it():
    result = run_source(3, "for _ in range(2 if rank else 3): dist.all_reduce(torch.ones(1))")
    assert result.returncode == 1 and "all_reduce on rank 0 cannot finish: rank 2 has exited" in result.stderr


def test_a_collective_that_nobody_waits_for_ends_before_the_exit():
    assert run_source(2, "dist.all_reduce(torch.ones(10**6), async_op=True)").returncode == 0


@pytest.mark.parametrize("collectives", ["mpi", "direct"])
def test_the_exit_is_clean_while_collectives_hold_arrays(collectives):
    source = """
        import numpy
        for lend in [torch.from_numpy, torch.from_dlpack] * 3:
            dist.all_reduce(lend(numpy.ones(300_000)), async_op=True)
    """
    result = run_source(2, source, collectives=collectives)
    assert (result.returncode, result.stderr) == (0, "")


def test_a_destroyed_group_leaves_no_thread():
    source = """
        import os
        def threads():
            return len(os.listdir("/proc/self/task"))
        dist.barrier()
        before = threads() + 1  # The thread that polls starts when it is first needed.
        for whole in False, True:
            for _ in range(5):
                dist.all_reduce(x := torch.ones(1), group=(group := dist.new_group()))
                assert x == 2
                dist.destroy_process_group(None if whole else group)
                if whole:
                    dist.init_process_group("mpi")
            deadline = time.monotonic() + 30
            while threads() > before and time.monotonic() < deadline:
                time.sleep(0.01)
            assert threads() <= before
    """
    result = run_source(2, source)
    assert result.returncode == 0, result.stderr


def test_an_unknown_choice_is_refused():
    assert "must be mpi or direct, got 'ring'" in run_source(2, "dist.barrier()", collectives="ring").stderr
