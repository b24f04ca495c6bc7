"""What the signals that `pullback run` gets do to its ranks."""

import contextlib
import os
import pty
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest
from processes import assert_all_end, children_of, is_running

PRELUDE = """\
import os, signal, sys, time
import torch, torch.distributed as dist
def say(*words): os.write(1, (" ".join(map(str, words)) + "\\n").encode())
def idle():
    # A signal that comes just before `time.sleep` blocks is handled only when that ends. A pipe keeps it for the read.
    woken, waker = os.pipe()
    os.set_blocking(waker, False)
    signal.set_wakeup_fd(waker)
    say(os.getpid())
    while True: os.read(woken, 1)
rank = int(os.environ["RANK"])
"""
JOIN = 'dist.init_process_group("gloo"); dist.barrier()\n'
STOPS = [signal.SIGINT, signal.SIGTERM, signal.SIGHUP]
DEAF = "signal.signal(signal.SIGINT, signal.SIG_IGN); idle()"


@pytest.fixture
def start(tmp_path):
    """Starts two ranks, and returns once both have said their process ids. Only a test's own timeout can pass.

    The job may restart, which no signal must make it do.
    """
    with contextlib.ExitStack() as stack:

        def run(source, grace="600", stdin=subprocess.DEVNULL, join=JOIN):
            (tmp_path / "job.py").write_text(PRELUDE + join + textwrap.dedent(source))
            options = ["--nproc-per-node", "2", "--shutdown-timeout", grace, "--max-restarts", "1"]
            command = [sys.executable, "-m", "pullback", "run", *options, "job.py"]
            pipes = {"stdin": stdin, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
            job = stack.enter_context(subprocess.Popen(command, cwd=tmp_path, bufsize=0, process_group=0, **pipes))
            stack.callback(job.kill)
            return job, [int(job.stdout.readline()) for _ in range(2)]

        yield run


def finish(job):
    output, errors = job.communicate(timeout=30)
    return job.returncode, sorted(output.decode().splitlines()), errors.decode()


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize("stop", [*STOPS, signal.SIGUSR1], ids=lambda each: each.name)
def test_ranks_get_the_signal_itself_and_can_still_communicate(start, stop):
    job, _ = start(f"""
        def save(number, frame):
            total = torch.tensor(number)
            dist.all_reduce(total)
            say(total.item())
            sys.exit()
        signal.signal({int(stop)}, save)
        idle()
    """)
    os.killpg(job.pid, stop)
    assert finish(job) == (0, [str(2 * stop)] * 2, "")


@pytest.mark.parametrize(("ending", "status"), [("sys.exit(3)", 3), ("os.kill(os.getpid(), 9)", 137)])
def test_a_rank_that_ends_first_does_not_cut_the_others_short(start, ending, status):
    job, _ = start(f"""
        try:
            idle()
        except KeyboardInterrupt:
            if rank == 1: {ending}
            time.sleep(2.5)  # Longer than mpirun would allow.
            say("saved")
    """)
    job.send_signal(signal.SIGINT)
    assert finish(job) == (status, ["saved"], "")


@pytest.mark.parametrize("stop", STOPS, ids=lambda each: each.name)
def test_a_job_without_handlers_ends_by_the_signal(start, stop):
    job, ranks = start("say(os.getpid()); dist.recv(torch.ones(1), 1 - rank)")
    job.send_signal(stop)
    assert finish(job)[0] == -stop
    assert_all_end(ranks)


def test_a_rank_that_has_finished_is_not_waited_for(start):
    job, ranks = start("say(os.getpid()) if rank == 1 else idle()", join="")
    wait_until(lambda: not all(map(is_running, ranks)))
    job.terminate()
    assert finish(job)[0] == -signal.SIGTERM


def test_the_children_of_ranks_get_the_signal_itself(start):
    job, _ = start("""
        import subprocess
        signal.signal(signal.SIGTERM, lambda *_: None)
        say(subprocess.call(["sh", "-c", "trap 'kill -9 $! 2>&-; exit 7' TERM; sleep 600 & echo $$; wait"]))
    """)
    job.terminate()
    assert finish(job) == (0, ["7", "7"], "")


def test_a_rank_can_take_more_batches_after_sigterm(start):
    job, _ = start("""
        batches, stops = iter(torch.utils.data.DataLoader(range(100), num_workers=1)), []
        next(batches)
        signal.signal(signal.SIGTERM, lambda *_: stops.append(1))
        say(os.getpid())
        while not stops: time.sleep(0.05)
        say(sum(next(batches).item() for _ in range(9)))
    """)
    job.terminate()
    assert finish(job) == (0, ["45", "45"], "")


def test_a_rank_that_a_passed_signal_ends_is_not_restarted(start):
    job, ranks = start("idle()")
    job.send_signal(signal.SIGUSR1)
    assert finish(job) == (-signal.SIGUSR1, [], "")
    assert_all_end(ranks)


def test_a_second_interrupt_kills_the_ranks(start):
    job, ranks = start(DEAF)
    wait_until(lambda: job.send_signal(signal.SIGINT) or job.poll() is not None)
    assert finish(job) == (-signal.SIGINT, [], "pullback: killing the ranks: interrupted again\n")
    assert_all_end(ranks)


def test_ranks_that_outlast_the_timeout_are_killed(start):
    job, ranks = start(DEAF, grace="0.1")
    job.send_signal(signal.SIGINT)
    status, _, errors = finish(job)
    assert status == -signal.SIGINT and "not ended within 0.1 s" in errors
    assert_all_end(ranks)


def test_nothing_outlives_a_killed_launcher(start):
    job, ranks = start(DEAF)
    [mpirun] = children_of(job.pid)
    job.kill()
    assert_all_end([mpirun, *ranks])


def test_suspending_the_launcher_suspends_the_ranks(start):
    def are_stopped():
        return [") T " in Path(f"/proc/{pid}/stat").read_text() for pid in (job.pid, *ranks)]

    job, ranks = start("idle()")
    job.send_signal(signal.SIGTSTP)
    wait_until(lambda: all(are_stopped()))
    job.send_signal(signal.SIGCONT)
    wait_until(lambda: not any(are_stopped()))
    assert all(map(is_running, ranks))
    job.terminate()
    assert finish(job)[0] == -signal.SIGTERM


@pytest.mark.parametrize("is_terminal", [False, True])
def test_the_first_rank_reads_standard_input(start, is_terminal):
    writer, reader = pty.openpty() if is_terminal else reversed(os.pipe())
    with open(writer, "wb", buffering=0) as keys, open(reader, "rb") as stdin:
        job, _ = start("say(os.getpid()); dist.barrier()\nif rank == 0: say(input())", stdin=stdin)
        keys.write(b"typed\n")
        assert finish(job) == (0, ["typed"], "")


def test_ranks_can_save_after_their_output_has_lost_its_reader(start, tmp_path):
    job, _ = start("""
        stops = []
        signal.signal(signal.SIGHUP, lambda *_: stops.append(1))
        say(os.getpid()); dist.barrier()
        while not stops: say(0); time.sleep(0.05)
        for _ in range(20): say("saving"); time.sleep(0.01)
        open(f"saved-{rank}", "w").close()
    """)
    job.stdout.close()
    assert job.wait(30) == 0
    assert len(list(tmp_path.glob("saved-*"))) == 2
