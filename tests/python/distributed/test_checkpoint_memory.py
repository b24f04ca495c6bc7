"""A rank holds no more than its own parts and a small buffer, however the checkpoint was cut."""

import subprocess
import sys

import pytest
import torch
import torch.distributed.checkpoint

JOB = """
import pathlib, re, torch, torch.distributed as dist, torch.distributed.checkpoint as dcp
from torch.distributed.tensor import Shard, init_device_mesh, zeros

def check_lean(call, state, folder):
    peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1]) >> 10
    before = peak()
    call(state, checkpoint_id=folder)
    print(call.__name__, folder, peak() - before, "MiB")
    assert peak() - before < 32

dist.init_process_group()
mesh, rank = init_device_mesh("cpu", (2,)), dist.get_rank()
columns, rows = (zeros(4097, 8192, dtype=torch.int32, device_mesh=mesh, placements=[Shard(i)]).fill_(1) for i in (1, 0))
check_lean(dcp.load, {"w": columns}, "pytorch")
check_lean(dcp.save, {"w": columns}, "pullback")
check_lean(dcp.load, {"w": rows}, "pullback")
for i, row in enumerate(rows.to_local(), start=2049 * rank):
    assert row.equal(torch.arange(i * 8192, (i + 1) * 8192, dtype=torch.int32))
"""


@pytest.mark.filterwarnings("ignore:.*single process")
def test_a_tensor_of_128_mib_changes_its_cut_within_32_mib(tmp_path):
    whole = torch.arange(4097 * 8192, dtype=torch.int32).view(4097, 8192)
    torch.distributed.checkpoint.save({"w": whole}, checkpoint_id=tmp_path / "pytorch")
    (tmp_path / "job.py").write_text(JOB)
    command = [sys.executable, "-m", "pullback", "run", "--nproc-per-node", "2", "job.py"]
    subprocess.run(command, cwd=tmp_path, check=True, timeout=300)
