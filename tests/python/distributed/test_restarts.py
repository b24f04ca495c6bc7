"""Jobs that start again after a failure. A script takes the place of ssh, and reaches nothing."""

import contextlib
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from processes import assert_all_end, children_of, is_running

import pullback

SUPERVISOR = Path(pullback._C.__file__).with_name("pullback-supervisor")
RUN = [sys.executable, "-m", "pullback", "run"]
# No interface has this address, so mpirun takes it for another host. Only the script is ever given it.
OTHER_HOST = "127.0.0.2"
ALL_REDUCE = """
import os, signal, torch, torch.distributed as dist
dist.init_process_group("gloo")
restart = torch.tensor(int(os.environ["TORCHELASTIC_RESTART_COUNT"]))
dist.barrier()
if restart == 0 and dist.get_rank() == 1: os.kill(os.getpid(), signal.SIGKILL)
dist.all_reduce(restart)
os.write(1, b"%d %s\\n" % (restart.item(), os.environb[b"TORCHELASTIC_MAX_RESTARTS"]))
"""


def finish(*words, **options):
    return subprocess.run([*RUN, *words], capture_output=True, text=True, timeout=60, check=False, **options)


def test_all_ranks_start_again_after_one_is_killed():
    result = finish("--nproc-per-node", "2", "--max-restarts", "4", "-c", ALL_REDUCE)
    assert (result.returncode, result.stdout) == (0, "2 4\n2 4\n")
    assert result.stderr == "pullback: rank 1 was ended by signal 9 (Killed); restart 1 of 4\n"


IN_CPP = """
#include <cstdio>
#include <cstdlib>
#include <pullback/comm/launch.h>
int main(int, char** argv) {
  namespace comm = pullback::comm;
  if (!comm::is_supervised()) comm::launch({.ranks_per_host = std::atoi(argv[1]), .max_restarts = 2}, {argv[0]});
  if (comm::restart_count() == 0) return 3;
  std::printf("%s of %s\\n", std::getenv("RANK"), std::getenv("ROLE_WORLD_SIZE"));
}
"""


def test_a_cpp_program_restarts_its_own_ranks(tmp_path):
    (tmp_path / "job.cpp").write_text(IN_CPP)
    folder = SUPERVISOR.parent
    flags = [f"-I{folder}/include", f"-L{folder}", f"-Wl,-rpath,{folder}", "-lpullback"]
    subprocess.run(["c++", "-std=c++20", "job.cpp", *flags, "-o", "job"], cwd=tmp_path, check=True)
    for ranks in (1, 2):
        output = subprocess.check_output(["./job", str(ranks)], cwd=tmp_path, text=True, timeout=60)
        assert sorted(output.splitlines()) == [f"{rank} of {ranks}" for rank in range(ranks)]


def test_one_rank_restarts_without_mpirun(tmp_path):
    result = finish("--max-restarts", "2", "/bin/sh", "-c", "echo ran; exit 7", env=os.environ | {"PATH": tmp_path})
    assert (result.returncode, result.stdout) == (7, "ran\n" * 3)
    assert result.stderr.splitlines()[-1] == "pullback: rank 0 has failed with status 7"


def test_the_children_of_a_failed_rank_are_killed():
    result = finish("--max-restarts", "1", "sh", "-c", "trap '' TERM; sleep 600 & echo $!; false")
    assert len(result.stdout.split()) == 2
    assert_all_end(result.stdout.split())


def test_a_supervisor_kills_its_predecessor_before_it_starts_a_rank():
    """The test is the launcher here, and never ends the first attempt, as if the link to it were cut."""

    def supervise(restart):
        words = [SUPERVISOR, f"test-{os.getpid()}", str(restart), "1", "-1", "sh", "-c", "echo $$; exec sleep 600"]
        supervisor = stack.enter_context(subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE))
        stack.callback(supervisor.kill)
        return supervisor

    with contextlib.ExitStack() as stack:
        old = supervise(0)
        old_rank = int(old.stdout.readline())
        new = supervise(1)
        assert old.wait(30) == -signal.SIGKILL
        assert new.stderr.readline().endswith(b" w 0 1\n")
        assert not is_running(old_rank) and not children_of(new.pid)
        new.send_signal(signal.SIGURG)
        assert is_running(int(new.stdout.readline()))


@pytest.fixture
def with_agent(tmp_path):
    def make(script):
        agent = tmp_path / "agent"
        agent.write_text(f"#!/bin/sh\n{script}\n")
        agent.chmod(0o755)
        return os.environ | dict.fromkeys(("OMPI_MCA_plm_rsh_agent", "PRTE_MCA_plm_ssh_agent"), str(agent))

    return make


def test_a_host_that_does_not_answer_fails_the_start(with_agent):
    waits = with_agent("while [ -e /proc/$PPID/exe ]; do sleep 0.1; done")
    result = finish("--hosts", OTHER_HOST, "--start-timeout", "0.5", "true", env=waits)
    assert result.returncode == 1 and "ranks have started within 0.5 s" in result.stderr


def test_a_signal_ends_the_pause_before_a_restart(with_agent):
    command = [*RUN, "--hosts", OTHER_HOST, "--max-restarts", "9", "true"]
    with subprocess.Popen(command, env=with_agent("exit 255"), stderr=subprocess.PIPE, text=True) as job:
        assert any("restart 1 of 9 in 5 s" in line for line in job.stderr)
        job.terminate()
        assert job.wait(30) == -signal.SIGTERM
