"""Predicts a step of Llama-7B on many ranks, from passes that it times here and from the pipeline simulator.

Usage: pullback run large_cluster.py. The job has 8 pipeline stages of 4 blocks each, and its other ranks are fully
sharded replicas. The network and the speed of a rank are assumptions, which the options change.
"""

import argparse
import math
import subprocess
import sys
import time

import torch
import torch.nn.functional as F
from models import LlamaBlock
from torch import nn
from torch.distributed.pipelining._backward import stage_backward_input, stage_backward_weight

WIDTH, HEADS, HIDDEN, VOCABULARY, BLOCKS, STAGES, LENGTH, SEQUENCES = 4096, 32, 11008, 32000, 32, 8, 2048, 2048


def pass_times(module, run):
    """Seconds for the forward pass and the two halves of the backward pass of one sequence, the second time."""
    for _ in range(2):
        x, marks = torch.randn(1, LENGTH, WIDTH, requires_grad=True), [time.perf_counter()]
        y = run(x)
        marks.append(time.perf_counter())
        pending = stage_backward_input([y], [torch.ones_like(y)], [x], module.parameters())[1]
        marks.append(time.perf_counter())
        stage_backward_weight(module.parameters(), pending)
        marks.append(time.perf_counter())
    return torch.tensor(marks, dtype=torch.float64).diff()


def update_time(module):
    optimizer = torch.optim.AdamW(module.parameters(), fused=True)
    optimizer.step()
    start = time.perf_counter()
    optimizer.step()
    return time.perf_counter() - start


def simulated(microbatches, passes, transfer):
    options = {"ranks": STAGES, "microbatches": microbatches, "transfer": transfer}
    options |= dict(zip(("forward", "input", "weight"), passes.tolist(), strict=True))
    command = [sys.executable, "-m", "pullback", "schedule", *(f"--{name}={value}" for name, value in options.items())]
    rows = map(str.split, subprocess.check_output(command, text=True).splitlines())
    return next(float(row[2]) for row in rows if row[:1] == ["zb-h1"])


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--speed-up", type=float, default=10, help="how many times as fast as this process a rank is")
parser.add_argument("--gigabytes-a-second", type=float, default=2.5, help="what a rank can send")
parser.add_argument("--latency", type=float, default=50e-6, help="seconds for one message")
options = parser.parse_args()
rate = 1e9 * options.gigabytes_a_second

block, head, angles = LlamaBlock(WIDTH, HEADS, HIDDEN), nn.Linear(WIDTH, VOCABULARY, bias=False), torch.rand(LENGTH, WIDTH // HEADS)
block_times = pass_times(block, lambda x: block(x, angles.cos(), angles.sin()))
head_times = pass_times(head, lambda x: F.cross_entropy(head(x)[0], torch.arange(LENGTH)))
block_weights = sum(weight.numel() for weight in block.parameters())
update = update_time(block) / block_weights
print("seconds here: block", block_times.numpy().round(2), "head", head_times.numpy().round(2), f"AdamW {update * 1e9:.2f} ns a weight")

# The last stage, which has the head, sets the pace.
passes = (BLOCKS // STAGES * block_times + head_times) / options.speed_up
weights = BLOCKS // STAGES * block_weights + head.weight.numel()
for ranks in 64, 512:
    replicas = ranks // STAGES
    pipeline = simulated(SEQUENCES // replicas, passes, options.latency + 4 * LENGTH * WIDTH / rate)
    # One all-gather and one reduce-scatter in a step. Each window of 32 MiB goes round a ring, and nothing is hidden.
    hops = math.ceil(4 * weights / 2**25) * (replicas - 1)
    collectives = 2 * (4 * weights * (replicas - 1) / replicas / rate + hops * options.latency)
    total = pipeline + collectives + update * weights / replicas / options.speed_up
    print(f"{ranks} ranks: pipeline {pipeline:.1f} s, collectives {collectives:.1f} s, step {total:.1f} s, {SEQUENCES * LENGTH / total:.0f} tokens a second")
