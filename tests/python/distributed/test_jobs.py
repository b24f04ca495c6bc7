"""How jobs start, fail and end."""

import os
import pty
import signal
import subprocess
import sys
import termios
import textwrap

import pytest
from processes import assert_all_end

PRELUDE = """\
import datetime, os, signal, sys, time
import torch, torch.distributed as dist
def say(*words): sys.stdout.write(" ".join(map(str, words)) + "\\n"); sys.stdout.flush()
"""
JOINED = 'dist.init_process_group("gloo"); rank = dist.get_rank(); say(os.getpid()); dist.barrier()\n'


@pytest.fixture
def command(tmp_path):
    def make(source, *options):
        script = tmp_path / "job.py"
        script.write_text(PRELUDE + textwrap.dedent(source))
        return [sys.executable, "-m", "pullback", "run", *options, str(script)]

    return make


def finish(command, **options):
    return subprocess.run(command, capture_output=True, text=True, timeout=60, check=False, **options)


def test_ranks_get_torchruns_variables_and_a_share_of_the_cores(command):
    source = 'say(*(os.environ[name] for name in ("RANK", "LOCAL_RANK", "WORLD_SIZE")), torch.get_num_threads())'
    environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    result = finish(command(source, "--standalone", "--nproc_per_node=3", "--nnodes", "1"), env=environment)
    threads = max(1, len(os.sched_getaffinity(0)) // 3)
    assert sorted(result.stdout.splitlines()) == [f"{rank} {rank} 3 {threads}" for rank in range(3)]


PLACE = "RANK WORLD_SIZE ROLE_RANK ROLE_WORLD_SIZE LOCAL_RANK LOCAL_WORLD_SIZE GROUP_RANK GROUP_WORLD_SIZE"
ECHO_VARIABLES = ["sh", "-c", f"echo ${PLACE.replace(' ', ' $')} $MASTER_ADDR $TORCHELASTIC_RESTART_COUNT"]
RUN = [sys.executable, "-m", "pullback", "run"]


def test_any_program_gets_all_of_torchruns_variables():
    lines = finish([*RUN, "--nproc-per-node", "2", *ECHO_VARIABLES]).stdout.splitlines()
    assert sorted(lines) == ["0 2 0 2 0 2 0 1 127.0.0.1 0", "1 2 1 2 1 2 0 1 127.0.0.1 0"]


UNDER_SRUN = os.environ | {
    "SLURM_STEP_NUM_TASKS": "11",
    "SLURM_PROCID": "10",
    "SLURM_LOCALID": "1",
    "SLURM_NODEID": "3",
    "SLURM_STEP_NUM_NODES": "4",
    "SLURM_STEP_TASKS_PER_NODE": "3(x3),2",
    "SLURM_STEP_NODELIST": "rack[2-3]-node[07,12]",
    "SLURM_RESTART_COUNT": "5",
}


def test_the_variables_follow_from_those_of_srun():
    assert finish([*RUN, *ECHO_VARIABLES], env=UNDER_SRUN).stdout == "10 11 10 11 1 2 3 4 rack2-node07 5\n"


def test_what_cannot_work_under_srun_is_explained(command):
    assert "Use `srun --mpi=pmix`" in finish(command("dist.init_process_group()"), env=UNDER_SRUN).stderr
    assert "already a rank" in finish(command("", "--max-restarts", "1"), env=UNDER_SRUN).stderr


def test_ranks_that_are_bound_to_cores_use_all_of_those(command):
    cores = sorted(os.sched_getaffinity(0))
    half = cores[: max(len(cores) // 2, 1)]
    launcher = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "--mca", "plm", "^rsh"]
    bound = [*launcher, "-n", "2", "taskset", "-c", ",".join(map(str, half))]
    environment = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    assert finish(bound + command("say(torch.get_num_threads())"), env=environment).stdout == f"{len(half)}\n" * 2


@pytest.mark.parametrize("options", [("--nproc-per-node", "2"), ("--max-restarts", "1")], ids=["two ranks", "one"])
def test_ranks_have_a_terminal_exactly_if_the_launcher_has(command, options):
    asks = command("if os.environ['RANK'] == '0': say(os.isatty(1) and os.get_terminal_size().columns)", *options)
    assert finish(asks).stdout == "False\n"
    screen, terminal = pty.openpty()
    with open(screen, "rb") as shown, open(terminal, "wb") as stdout:
        termios.tcsetwinsize(stdout, (24, 57))
        subprocess.run(asks, stdout=stdout, timeout=60, check=True)
        assert shown.readline() == b"57\r\n"


def test_all_output_of_a_failed_job_arrives():
    result = finish([*RUN, "--nproc-per-node", "2", "sh", "-c", "[ $RANK = 0 ] || { seq 100000; exit 5; }"])
    assert (result.returncode, result.stderr) == (5, "pullback: rank 1 has failed with status 5\n")
    assert result.stdout.split() == [str(number) for number in range(1, 100001)]


def test_one_rank_saves_alone_without_a_process_group(command, tmp_path):
    source = """
        import torch.distributed.checkpoint as dcp
        if os.environ["RANK"] == "0":
            dcp.save({"weight": torch.ones(2)}, checkpoint_id="saved", no_dist=True)
    """
    assert finish(command(source, "--nproc-per-node", "2"), cwd=tmp_path).returncode == 0
    assert any((tmp_path / "saved").iterdir())


def test_plain_mpirun_works(command):
    launcher = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "plm", "^rsh", "-n", "2"]
    source = 'dist.init_process_group("mpi"); x = torch.ones(1); dist.all_reduce(x); say(x.item())'
    assert finish(launcher + command(source)).stdout.split() == ["2.0", "2.0"]


def test_one_process_needs_no_launcher_and_more_are_refused(command):
    assert finish(command("dist.init_process_group(); dist.barrier(); say(dist.get_world_size())")).stdout == "1\n"
    error = finish(command('dist.init_process_group("gloo", rank=0, world_size=2)')).stderr
    assert "pullback run --nproc-per-node 2" in error


@pytest.mark.parametrize("method", ["spawn", "fork"])
def test_processes_from_multiprocessing_form_a_group(command, method):
    source = f"""
        import torch.multiprocessing as mp
        def work(rank, size, results):
            dist.init_process_group("gloo", rank=rank, world_size=size)
            x = torch.tensor([rank + 1.0])
            dist.all_reduce(x)
            results.put((rank, x.item()))
            dist.destroy_process_group()
        if __name__ == "__main__":
            for size in 2, 3:
                results = mp.get_context("{method}").SimpleQueue()
                mp.start_processes(work, (size, results), size, start_method="{method}")
                say(sorted(results.get() for _ in range(size)))
    """
    result = finish(command(source))
    assert (result.stdout, result.stderr) == ("[(0, 3.0), (1, 3.0)]\n[(0, 6.0), (1, 6.0), (2, 6.0)]\n", "")


# Rank 0 starts the others by running itself again, as Lightning does.
STARTS_ITS_SIBLINGS = """
import subprocess
rank = int(os.environ.setdefault("RANK", "0"))
os.environ.update(WORLD_SIZE="3", MASTER_ADDR="127.0.0.1")
os.environ.setdefault("MASTER_PORT", str(os.getpid()))
for other in (1, 2) if rank == 0 else ():
    subprocess.Popen([sys.executable, __file__], env=os.environ | {"RANK": str(other)})
dist.init_process_group("gloo")
"""


def test_processes_that_a_library_starts_form_a_group(command):
    source = """
        total = torch.tensor(1 + rank)
        dist.all_reduce(total)
        dist.destroy_process_group()
        dist.init_process_group("gloo")
        dist.all_reduce(total)
        say(total.item(), dist.is_torchelastic_launched(), "OMPI_COMM_WORLD_SIZE" in os.environ)
    """
    result = finish(command(STARTS_ITS_SIBLINGS + textwrap.dedent(source)))
    assert (result.returncode, result.stdout, result.stderr) == (0, "18 False False\n" * 3, "")


def test_the_death_of_such_a_process_fails_those_that_wait_for_it(command):
    source = "if rank == 1: os.kill(os.getpid(), signal.SIGKILL)\ndist.barrier()"
    result = finish(command(STARTS_ITS_SIBLINGS + source))
    assert result.returncode == 1 and "rank 1 has exited" in result.stderr


def test_a_process_that_never_comes_is_named(command, tmp_path):
    source = f"dist.init_process_group('gloo', 'file://{tmp_path}/job', datetime.timedelta(seconds=0.1), 2, 0)"
    assert "timed out waiting for rank 1" in finish(command(source)).stderr


def test_torchrun_can_be_run_as_a_module_and_called(command, tmp_path):
    (tmp_path / "rank.py").write_text(PRELUDE + "say(os.environ['WORLD_SIZE']); sys.exit(int(sys.argv[1]))")
    launcher = [sys.executable, "-m", "pullback", "run", sys.executable, "-m", "torch.distributed.run"]
    assert finish([*launcher, "--nproc_per_node=2", tmp_path / "rank.py", "0"]).stdout == "2\n2\n"
    source = """
        from torch.distributed.elastic.multiprocessing.errors import ChildFailedError
        from torch.distributed.run import main
        main(["rank.py", "0"])
        try:
            main(["rank.py", "3"])
        except ChildFailedError as error:
            say(error)
    """
    assert finish(command(source), cwd=tmp_path).stdout == "1\n1\nrank.py has failed with exit status 3\n"


def test_elastic_launch_restarts_the_ranks_and_returns_their_results(command):
    source = """
        from torch.distributed.launcher.api import LaunchConfig, elastic_launch
        from torch.multiprocessing.spawn import ProcessRaisedException
        def work(factor):
            assert os.environ["TORCHELASTIC_RESTART_COUNT"] == "1"
            dist.init_process_group("gloo")
            total = torch.tensor(1 + dist.get_rank())
            dist.all_reduce(total)
            return total.item() * factor + dist.get_rank()
        say(elastic_launch(LaunchConfig(1, 1, 2, start_method="fork"), work)(10), callable(torch.multiprocessing.spawn))
    """
    assert finish(command(source)).stdout == "{0: 30, 1: 31} True\n"


def test_spawn_raises_the_error_of_a_rank(command):
    source = """
        def work(rank):
            dist.init_process_group("gloo", rank=rank, world_size=2)
            1 / (1 - rank)
            dist.barrier()
        if __name__ == "__main__":
            torch.multiprocessing.spawn(work, nprocs=2)
    """
    error = finish(command(source)).stderr
    assert "process 1 has raised" in error and "ZeroDivisionError" in error


@pytest.mark.parametrize("failure", ["raise KeyError('mine')", "os.kill(os.getpid(), signal.SIGKILL)"])
def test_a_failing_rank_ends_the_job(command, failure):
    result = finish(command(f"{JOINED}if rank == 1: {failure}\ndist.barrier()", "--nproc-per-node", "3"))
    assert result.returncode != 0
    assert ("KeyError: 'mine'" if "raise" in failure else "signal 9") in result.stderr
    assert result.stderr.count("Traceback") == ("raise" in failure)
    assert_all_end(result.stdout.split())


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_ending_the_launcher_leaves_no_rank(command, stop):
    source = JOINED + "dist.recv(torch.ones(1), 1 - rank)"
    with subprocess.Popen(command(source, "--nproc-per-node", "2"), stdout=subprocess.PIPE, text=True) as job:
        pids = [job.stdout.readline().strip() for _ in range(2)]
        job.send_signal(stop)
        assert job.wait(30) != 0
    assert_all_end(pids)


def test_a_rank_that_exits_early_fails_those_that_wait_for_it(command):
    source = """
        dist.init_process_group("gloo")
        x = torch.ones(1)
        for _ in range(3 - dist.get_rank()):
            dist.all_reduce(x)
    """
    result = finish(command(source, "--nproc-per-node", "2"))
    assert result.returncode == 1 and "all_reduce on rank 0 cannot finish: rank 1 has exited" in result.stderr


def test_a_barrier_takes_a_limit_of_its_own(command):
    source = """
        dist.init_process_group("gloo")
        dist.barrier(timeout=datetime.timedelta(seconds=50))
        time.sleep(50) if dist.get_rank() == 1 else dist.barrier(timeout=datetime.timedelta(seconds=0.3))
    """
    assert "timed out" in finish(command(source, "--nproc-per-node", "2")).stderr


def test_a_collective_that_a_peer_never_joins_times_out(command):
    source = """
        dist.init_process_group("gloo", timeout=datetime.timedelta(seconds=0.3))
        time.sleep(50) if dist.get_rank() == 1 else dist.all_reduce(torch.ones(1))
    """
    error = finish(command(source, "--nproc-per-node", "2")).stderr
    assert "all_reduce on rank 0 has timed out after 0.3 s, waiting for rank 1" in error
