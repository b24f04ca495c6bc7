"""What one rank sends for an all-reduce, as Open MPI's own monitor counts it."""

import functools
import math
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

SOURCE = """
import sys, torch, torch.distributed as dist
dist.init_process_group("mpi")
dist.all_reduce(torch.ones(1))
for _ in range(int(sys.argv[1])):
    dist.all_reduce(torch.ones(int(sys.argv[2]), dtype=getattr(torch, sys.argv[3])))
"""


@functools.cache
def sent(ranks, *program):
    """The bytes and the messages of each rank in a whole job."""
    with tempfile.TemporaryDirectory() as folder:
        monitor = {"pml": "ob1,monitoring", "pml_monitoring_enable": 1, "pml_monitoring_enable_output": 3}
        settings = monitor | {"pml_monitoring_filename": f"{folder}/sent", "plm": "^rsh,slurm"}
        command = ["mpirun", "--allow-run-as-root", "--oversubscribe", "-n", ranks]
        command += [word for name, value in settings.items() for word in ("--mca", name, value)]
        command += [sys.executable, "-m", "pullback", "run", "-c", *program]
        subprocess.run(list(map(str, command)), env=os.environ | {"OMP_NUM_THREADS": "1"}, check=True, timeout=600)
        totals = []
        for rank in range(ranks):
            lines = [
                line.split()
                for line in Path(folder, f"sent.{rank}.prof").read_text().splitlines()
                if line.startswith("E\t")
            ]
            totals.append((sum(int(words[3]) for words in lines), sum(int(words[5]) for words in lines)))
        return totals


def most_for_one_call(ranks, repeats, length, dtype="float32"):
    pairs = list(zip(sent(ranks, SOURCE, repeats, length, dtype), sent(ranks, SOURCE, 0), strict=True))
    return [max(after[i] - before[i] for after, before in pairs) / repeats for i in (0, 1)]


@pytest.mark.parametrize("ranks", [4, 16, 64])
@pytest.mark.parametrize("length", [1, 256])
def test_the_messages_of_a_small_all_reduce_grow_with_the_logarithm(ranks, length):
    messages = most_for_one_call(ranks, 10, length)[1]
    print(f"{ranks} ranks, {length} elements: {messages} messages")
    assert 0 < messages <= 3 * math.log2(ranks)


@pytest.mark.parametrize("ranks", [4, 16, 64])
@pytest.mark.parametrize(("dtype", "item_size"), [("float32", 4), ("bfloat16", 2)])
def test_a_large_all_reduce_sends_about_twice_the_tensor(ranks, dtype, item_size):
    ratio = most_for_one_call(ranks, 1, 10**6, dtype)[0] / (10**6 * item_size)
    print(f"{ranks} ranks, {dtype}: {ratio:.2f} times the tensor")
    assert 1 < ratio < 2.2


REPLICAS = """
import sys, torch, torch.distributed as dist
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import bf16_compress_hook
dist.init_process_group("mpi")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1000, 1000), init_sync=False)
if sys.argv[1] == "compressed":
    model.register_comm_hook(None, bf16_compress_hook)
model(torch.ones(1000)).sum().backward()
"""


@pytest.mark.parametrize("ranks", [2, 16])
def test_compression_halves_what_replicas_send(ranks):
    plain, compressed = (max(sent(ranks, REPLICAS, how))[0] for how in ("plain", "compressed"))
    assert compressed / plain == pytest.approx(0.5, abs=0.01)
