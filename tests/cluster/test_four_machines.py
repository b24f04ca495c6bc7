"""Jobs of 32 ranks on four machines, which are network namespaces."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from network import Network

HERE = Path(__file__).parent
TRAIN = HERE / "four_ways.py"


@pytest.fixture(scope="module")
def network():
    with Network(4) as made:
        yield made


def output_of(job):
    with job:
        try:
            output = job.communicate(timeout=600)[0]
        finally:
            job.terminate()
    assert job.returncode == 0
    return output.splitlines()


@pytest.fixture(scope="module")
def undisturbed(network, tmp_path_factory):
    return output_of(network.launch(8, TRAIN, tmp_path_factory.mktemp("undisturbed")))


def test_every_collective_is_right(network):
    assert output_of(network.launch(8, HERE.parent / "python/distributed/every_collective.py")) == ["all are right"]


def test_four_kinds_of_parallelism_give_the_losses_of_one_rank(undisturbed, tmp_path):
    alone = subprocess.check_output([sys.executable, "-m", "pullback", "run", TRAIN, tmp_path], text=True).splitlines()
    expected, found = ([float(line.split()[1]) for line in lines[:-1]] for lines in (alone, undisturbed))
    assert len(found) == 6 and found == pytest.approx(expected, rel=1e-5)


def disturbed(network, folder, disturb):
    """What the job prints after its third step, at which it is disturbed."""
    (folder / "pause").touch()
    job = network.launch(8, "--max-restarts", 3, TRAIN, folder, 20)
    try:
        assert all(job.stdout.readline().startswith("loss") for _ in range(3))
        disturb(int((folder / "rank-21").read_text()))
    except BaseException:
        job.terminate()
        raise
    return output_of(job)


def test_a_killed_rank_leads_to_a_restart_with_the_same_weights(network, undisturbed, tmp_path):
    def kill(process):
        os.kill(process, signal.SIGKILL)
        (tmp_path / "pause").unlink()

    assert disturbed(network, tmp_path, kill) == ["resumed 3", *undisturbed[3:]]


def test_a_cut_link_leads_to_a_restart_with_the_same_weights(network, undisturbed, tmp_path):
    def cut(_):
        first = Path("/proc", (tmp_path / "rank-0").read_text())
        network.set_link(3, "down")
        (tmp_path / "pause").unlink()
        deadline = time.monotonic() + 120
        while first.exists() and time.monotonic() < deadline:
            time.sleep(0.1)
        network.set_link(3, "up")

    assert disturbed(network, tmp_path, cut) == ["resumed 3", *undisturbed[3:]]
