"""Predicts a step's speed on more cores than the machine has: `pullback run many_cores.py WORKLOAD MODE THREADS...`.

The step is cut into the tasks that so many threads would get, and one thread runs and times them all.
"""

import sys

import torch
import workloads
import workloads_real
from harness import timed

# What it is taken to cost to deal out a loop's tasks and to see that they have ended.
SECONDS_PER_LOOP = 5e-6


def rehearse(step, threads):
    """The seconds of the quickest of three steps, and the totals of its parallel loops."""
    torch.set_num_threads(threads)
    return min(timed(lambda: torch._C._rehearse(step)) for _ in range(3))


name, mode, *counts = sys.argv[1:]
step = workloads_real.WORKLOADS[name](mode) if name in workloads_real.WORKLOADS else workloads.training_step(name, mode)
rehearse(step, 1)
alone, _ = rehearse(step, 1)
print(f"{name}, {mode}: {1e3 * alone:.0f} ms on one thread")
for threads in map(int, counts):
    seconds, (loops, work, longest, shared) = rehearse(step, threads)
    serial = seconds - work
    predicted = serial + shared + loops * SECONDS_PER_LOOP
    print(
        f"{threads:4} threads: {loops} loops, {1e3 * seconds:.0f} ms of work, {serial / seconds:.1%} serial, "
        f"critical path {1e3 * (serial + longest):.0f} ms, predicted {1e3 * predicted:.0f} ms, {alone / predicted:.1f} times"
    )
