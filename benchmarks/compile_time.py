"""What the first compiled step costs beyond a later one, by depth: `PULLBACK_CACHE_DIR= pullback run compile_time.py N`."""

import sys
import time

import torch
from models import GptBlock, initialised

layers = int(sys.argv[1])
model = torch.compile(initialised(torch.nn.Sequential(*(GptBlock(64, 4) for _ in range(layers)))))
x = torch.randn(2, 32, 64)
times = []
for _ in range(4):
    model.zero_grad()
    start = time.perf_counter()
    model(x).square().mean().backward()
    times.append(time.perf_counter() - start)
print(f"{layers} layers: {1e3 * (times[0] - times[-1]):.0f} ms")
