"""The launcher and the trainer on two machines, which are network namespaces."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from network import Network
from processes import is_running

PULLBACK = [sys.executable, "-m", "pullback"]
REMOTE_SHELL = Path(__file__).with_name("remote-shell")
MODEL = ["--layers", "1", "--heads", "2", "--width", "16", "--context", "64", "--sample-tokens", "0"]


@pytest.fixture(scope="module")
def network():
    with Network(2) as made:
        yield made


@contextlib.contextmanager
def started(network, command, *words, agent=REMOTE_SHELL, **variables):
    variables |= {"PULLBACK_NAMESPACE": network.prefix, "OMPI_MCA_plm_rsh_agent": str(agent), "OMP_NUM_THREADS": "1"}
    launcher = [*PULLBACK, command, "--hosts", ",".join(network.addresses), *map(str, words)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    inside = ["ip", "netns", "exec", f"{network.prefix}-1"]
    with subprocess.Popen([*inside, *launcher], env=os.environ | variables, **pipes) as job:
        try:
            yield job
        finally:
            job.kill()


def finish(job, status=0):
    output, errors = job.communicate(timeout=300)
    assert job.returncode == status, errors
    return output


def wait_for_steps(job, folder, count):
    log, deadline = folder / "log.jsonl", time.monotonic() + 120
    while not log.exists() or log.read_text().count("\n") < count:
        assert job.poll() is None and time.monotonic() < deadline
        time.sleep(0.01)


def test_ranks_know_their_machine_and_get_pullbacks_settings(network, tmp_path):
    # Like ssh, this agent does not pass the variable on.
    agent = tmp_path / "agent"
    agent.write_text(f'#!/bin/sh\nexec env -u PULLBACK_COLLECTIVES {REMOTE_SHELL} "$@"\n')
    agent.chmod(0o755)
    echo = "echo $RANK $LOCAL_RANK $GROUP_RANK $GROUP_WORLD_SIZE $MASTER_ADDR $PULLBACK_COLLECTIVES"
    with started(
        network, "run", "--nproc-per-node", 2, "sh", "-c", echo, agent=agent, PULLBACK_COLLECTIVES="mpi"
    ) as job:
        lines = sorted(finish(job).splitlines())
    assert lines == [f"{rank} {rank % 2} {rank // 2} 2 {network.addresses[0]} mpi" for rank in range(4)]


def test_a_restart_waits_for_a_link_that_stays_cut_and_then_replaces_the_rank_behind_it(network):
    program = ("sh", "-c", "echo $RANK $$; exec sleep 600")
    with started(network, "run", "--max-restarts", 5, "--start-timeout", 5, *program) as job:
        old = dict(map(int, job.stdout.readline().split()) for _ in range(2))
        network.set_link(2, "down")
        try:
            os.kill(old[0], signal.SIGKILL)
            assert any("restart 2 of 5 in 5 s" in line for line in job.stderr)
            assert is_running(old[1])
        finally:
            network.set_link(2, "up")
        assert job.stdout.readline() and not is_running(old[1])
        job.stdout.readline()
        job.terminate()
        finish(job, -signal.SIGTERM)


def test_fine_tuning_outlives_a_cut_link_and_a_stop(network, tmp_path):
    subprocess.run([*PULLBACK, "train", *MODEL, "--steps", "1", "--out", tmp_path / "base"], check=True)
    (tmp_path / "base/chat_template.jinja").write_text("{% for each in messages %}{{ each.content }}\n{% endfor %}")
    chats = [[{"role": "user", "content": f"{n}+1"}, {"role": "assistant", "content": f"{n + 1}"}] for n in range(40)]
    (tmp_path / "chats.jsonl").write_text("".join(json.dumps({"messages": chat}) + "\n" for chat in chats))
    run = ("train", "--data-parallel", 2, "--init", tmp_path / "base", "--data", tmp_path / "chats.jsonl")
    run += ("--steps", 300, "--save-every", 5, "--sample-tokens", 0, "--timeout", 10, "--max-restarts", 3, "--out")
    with started(network, *run, tmp_path / "whole") as job:
        finish(job)

    out = tmp_path / "disturbed"
    with started(network, *run, out) as job:
        wait_for_steps(job, out, 10)
        network.set_link(2, "down")
        try:
            assert any("restart 1 of 3" in line for line in job.stderr)
        finally:
            network.set_link(2, "up")
        wait_for_steps(job, out, (out / "log.jsonl").read_text().count("\n") + 1)
        job.terminate()
        output = finish(job, 128 + signal.SIGTERM)
    assert "resuming after step" in output and "stopped and saved" in output
    with started(network, *run, out, "--resume") as job:
        finish(job)
    assert (out / "model.safetensors").read_bytes() == (tmp_path / "whole/model.safetensors").read_bytes()
