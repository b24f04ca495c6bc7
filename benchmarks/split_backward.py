"""The two halves of a transformer stage's backward pass, beside the whole: `pullback run split_backward.py`."""

import statistics
import time

import torch
from models import GptBlock, initialised
from torch.distributed.pipelining._backward import stage_backward, stage_backward_input, stage_backward_weight

model = initialised(torch.nn.Sequential(GptBlock(256, 4), GptBlock(256, 4)))
weights = list(model.parameters())
x, upstream = torch.randn(4, 64, 256, requires_grad=True), torch.randn(4, 64, 256)


def whole(y):
    stage_backward((y,), (upstream,), [x])


def halves(y):
    stage_backward_weight(weights, stage_backward_input([y], [upstream], [x], weights)[1])


for mode, stage in ("eager", model), ("compiled", torch.compile(model)):
    times = {whole: [], halves: []}
    for _ in range(60):
        for backward, taken in times.items():
            y = stage(x)
            start = time.perf_counter()
            backward(y)
            taken.append(time.perf_counter() - start)
    one, two = (1e3 * statistics.median(taken) for taken in times.values())
    print(f"{mode}: whole {one:.2f} ms, halves {two:.2f} ms, ratio {two / one:.3f}")
