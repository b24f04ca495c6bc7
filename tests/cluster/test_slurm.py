"""Real jobs under Slurm. Its daemons are the test's own, and live in a network namespace that has only a loopback."""

import contextlib
import os
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
from network import ip

MANUAL = Path(__file__).parents[2] / "docs" / "launching.md"
# The node claims two cores, whatever the machine has.
CONFIGURATION = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthType=auth/munge
CredType=cred/munge
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd-%n.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdLogFile={folder}/slurmd-%n.log
SlurmctldDebug=debug
TmpFS={folder}
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
CommunicationParameters=NoInAddrAny
ReturnToService=2
NodeName=node1 NodeHostname={host} NodeAddr=127.0.0.1 Port=17001 CPUs=2
PartitionName=all Nodes=ALL Default=YES State=UP
"""
MODEL = (
    "--layers 2 --heads 2 --width 16 --context 8 --batch 4 --dropout 0.1 --steps 600 --sample-tokens 0 --save-every 0"
)


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


class Slurm:
    def __init__(self, space, folder):
        self.inside = ["ip", "netns", "exec", space]
        self.log = folder / "slurmctld.log"
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}:/usr/sbin"
        unwanted = ("OMP_NUM_THREADS", "PYTHONUNBUFFERED")
        self.environment = {name: value for name, value in os.environ.items() if name not in unwanted}
        self.environment |= {"SLURM_CONF": str(folder / "slurm.conf"), "PATH": path}

    def run(self, *words, check=True, **options):
        command = [*self.inside, *map(str, words)]
        return subprocess.run(
            command, env=self.environment, capture_output=True, text=True, timeout=300, check=check, **options
        )

    @contextlib.contextmanager
    def daemon(self, *words):
        with subprocess.Popen([*self.inside, *words], env=self.environment) as process:
            try:
                yield
            finally:
                process.terminate()

    def fact(self, job, name):
        return re.search(rf"\b{name}=(\S+)", self.run("scontrol", "show", "job", job).stdout)[1]

    def cancel_all(self):
        self.run("scancel", "--partition=all")
        wait_until(lambda: not self.run("squeue", "--noheader").stdout)


@pytest.fixture(scope="module")
def slurm():
    space = f"pullback-slurm-{os.getpid()}"
    with contextlib.ExitStack() as stack:
        # pytest's own folders have names that are too long for the daemons' sockets.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.chmod(0o755)
        ip("netns", "add", space)
        stack.callback(ip, "netns", "delete", space)
        ip("-n", space, "link", "set", "lo", "up")
        # Slurm's look-ups fail on a machine whose only address is the loopback's usual one.
        ip("-n", space, "address", "add", "192.0.2.1/32", "dev", "lo")
        made = Slurm(space, folder)
        host = socket.gethostname().partition(".")[0]
        (folder / "slurm.conf").write_text(CONFIGURATION.format(folder=folder, host=host))
        # Nothing here uses control groups, and this plug-in is the one that then does not look for them.
        (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        (folder / "spool-node1").mkdir()
        made.run("mungekey", "--create", f"--keyfile={folder}/munge.key")
        files = {"key-file": "key", "socket": "socket", "pid-file": "pid", "seed-file": "seed", "log-file": "log"}
        places = [f"--{option}={folder}/munge.{name}" for option, name in files.items()]
        stack.enter_context(made.daemon("munged", "--foreground", *places))
        wait_until((folder / "munge.socket").exists)
        stack.enter_context(made.daemon("slurmctld", "-D"))
        stack.enter_context(made.daemon("slurmd", "-D", "-N", "node1"))
        wait_until(lambda: made.run("sinfo", "--noheader", "--format=%T", check=False).stdout == "idle\n", 30)
        stack.callback(made.cancel_all)
        yield made


def test_ranks_and_cores_come_from_slurm(slurm):
    code = (
        "import os, torch, torch.distributed as dist; dist.init_process_group(); total = torch.tensor(1); "
        "dist.all_reduce(total); print(os.environ['RANK'], os.environ['LOCAL_WORLD_SIZE'], total.item(), "
        "torch.get_num_threads())"
    )
    program = ("--ntasks=2", sys.executable, "-m", "pullback", "run", "-c", code)
    assert sorted(slurm.run("srun", "--mpi=pmix", *program).stdout.splitlines()) == ["0 2 2 1", "1 2 2 1"]
    assert "Use `srun --mpi=pmix`" in slurm.run("srun", *program, check=False).stderr


@pytest.fixture
def submit(slurm, tmp_path):
    """Submits the manual's script, on one node."""
    (tmp_path / "train.sh").write_text(re.search(r"(?s)```sh\n(#!/bin/sh\n#SBATCH.*?)```", MANUAL.read_text())[1])
    (tmp_path / "book.txt").write_text(MANUAL.read_text())
    command = ("sbatch", "--parsable", "--nodes=1", "--cpus-per-task=1", "--output=output", "train.sh", *MODEL.split())
    return lambda *flags: slurm.run(*command, *flags, cwd=tmp_path).stdout.strip()


def test_a_job_that_is_cancelled_saves_and_is_not_queued_again(slurm, submit, tmp_path):
    job, log = submit("--steps", 10**7), tmp_path / "run/log.jsonl"
    wait_until(lambda: log.exists() and log.stat().st_size)
    slurm.run("scancel", job)
    wait_until(lambda: slurm.fact(job, "JobState") == "CANCELLED")
    assert (tmp_path / f"run/optimizer-{len(log.read_text().splitlines())}.safetensors").exists()


def test_the_manuals_job_is_warned_saves_is_queued_again_and_resumes(slurm, submit, tmp_path):
    log, weights = tmp_path / "run/log.jsonl", tmp_path / "run/model.safetensors"

    def finish(job):
        wait_until(lambda: slurm.fact(job, "JobState") not in ("PENDING", "RUNNING", "COMPLETING"), 600)
        assert slurm.fact(job, "JobState") == "COMPLETED", (tmp_path / "output").read_text()
        return weights.read_bytes()

    undisturbed = finish(submit())
    shutil.rmtree(tmp_path / "run")

    job = submit()
    wait_until(lambda: log.exists() and log.stat().st_size)
    # Slurm looks at time limits twice a minute, and the run must not finish meanwhile.
    slurm.run("scancel", "--signal=STOP", job)
    slurm.run("scontrol", "update", f"JobId={job}", "TimeLimit=5")
    wait_until(lambda: "warning signal" in slurm.log.read_text())
    slurm.run("scancel", "--signal=CONT", job)
    wait_until(lambda: slurm.fact(job, "Restarts") == "1" and slurm.fact(job, "JobState") == "PENDING")
    # Slurm would hold it back for two minutes, but refuses it only within the second of its end.
    slurm.run("scontrol", "update", f"JobId={job}", "StartTime=now+3", "TimeLimit=60")
    assert finish(job) == undisturbed
    output = (tmp_path / "output").read_text()
    step = re.search(r"stopped and saved after step (\d+)", output)[1]
    assert f"resuming after step {step}\n" in output and "on 2 ranks of 1 thread" in output
