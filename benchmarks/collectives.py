"""Times collectives. Usage: pullback run --nproc-per-node N collectives.py

Run it with PULLBACK_COLLECTIVES=direct and =mpi to compare the two ways, or across machines to measure a network.
"""

import functools
import statistics
import time

import torch
import torch.distributed as dist


def microseconds(call, repeats):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1e6 * statistics.median(times)


dist.init_process_group("mpi")
size = dist.get_world_size()
for kibibytes in 1, 64, 1024, 16384:
    whole = torch.zeros(size, kibibytes * 256 // size)
    part = whole[0].clone()
    calls = [
        functools.partial(dist.all_reduce, whole),
        functools.partial(dist.all_gather_into_tensor, whole, part),
        functools.partial(dist.reduce_scatter_tensor, part, whole),
    ]
    figures = [f"{call.func.__name__} {microseconds(call, 200 if kibibytes < 1024 else 20):8.0f} µs" for call in calls]
    if dist.get_rank() == 0:
        print(f"{kibibytes:6} KiB:", *figures, sep="  ")
