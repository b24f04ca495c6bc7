"""Prints the time and memory for each node of a long chain, which stay level if the engine is linear in the graph.

Usage: pullback run graph_size.py NODES. One size for each process, because peak memory never falls.
"""

import resource
import sys

import torch
from harness import timed

nodes = int(sys.argv[1])
x = torch.ones(4, requires_grad=True)
chain = [x]


def build():
    for _ in range(nodes):
        chain[0] = chain[0] * x


def peak_bytes():
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


(x * x).sum().backward()
before = peak_bytes()
phases = {"forward": build, "backward": lambda: chain[0].sum().backward(), "free": chain.clear}
times = "  ".join(f"{name} {1e6 * timed(phase)[0] / nodes:.2f} us" for name, phase in phases.items())
print(f"{nodes} nodes, for each: {times}  memory {(peak_bytes() - before) / nodes:.0f} bytes")
