"""How much of its communication `fully_shard` hides, between two network namespaces whose link delays each packet.

Usage, as root: python overlap.py [MILLISECONDS]. Three things take turns: a step of the plain model, the collectives of
a sharded step with nothing between them, and the sharded step. The hidden share is by how much the last is shorter
than the first two together, over the time of the collectives.
"""

import os
import statistics
import sys
import time
from pathlib import Path

LAYERS, WIDTH, HIDDEN, TOKENS = 8, 256, 704, 4096


def measure():
    import torch
    import torch.distributed as dist
    from torch import nn
    from torch.distributed.fsdp import fully_shard

    def made():
        blocks = (nn.Sequential(nn.Linear(WIDTH, HIDDEN), nn.GELU(), nn.Linear(HIDDEN, WIDTH)) for _ in range(LAYERS))
        return nn.Sequential(*blocks)

    dist.init_process_group("mpi")
    plain, sharded, x = made(), made(), torch.randn(TOKENS, WIDTH)
    for part in *sharded, sharded:
        fully_shard(part)
    whole = torch.zeros(sum(weight.numel() for weight in plain[0].parameters()))
    own = whole.chunk(2)[0].clone()

    def collectives():
        for _ in range(LAYERS):
            dist.all_gather_into_tensor(whole, own)
            dist.all_gather_into_tensor(whole, own)
            dist.reduce_scatter_tensor(own, whole)

    steps = {"plain": lambda: plain(x).sum().backward(), "collectives": collectives, "sharded": lambda: sharded(x).sum().backward()}
    times = {name: [] for name in steps}
    for _ in range(12):
        for name, step in steps.items():
            dist.barrier()
            start = time.perf_counter()
            step()
            dist.barrier()
            times[name].append(1e3 * (time.perf_counter() - start))
    medians = {name: statistics.median(each[2:]) for name, each in times.items()}
    hidden = (medians["plain"] + medians["collectives"] - medians["sharded"]) / medians["collectives"]
    if dist.get_rank() == 0:
        print(*(f"{name} {value:.0f} ms" for name, value in medians.items()), f"hidden {hidden:.0%}", sep="  ")


if "RANK" in os.environ:
    measure()
else:
    sys.path.append(str(Path(__file__).parents[1] / "tests/cluster"))
    from network import Network

    with Network(2, float(sys.argv[1] if sys.argv[1:] else 2) / 1e3) as network, network.launch(1, __file__) as job:
        print(job.stdout.read(), end="")
    sys.exit(job.returncode)
