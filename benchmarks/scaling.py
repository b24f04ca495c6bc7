"""How a GPT's eager step grows with batch, length and depth, and shrinks with threads: `pullback run scaling.py`."""

import resource
import subprocess
import sys

import torch
from harness import text, timed
from models import Gpt, initialised

BASE = {"vocab": 512, "width": 192, "batch": 4, "length": 256, "layers": 3, "threads": torch.get_num_threads()}
GPT2 = {"vocab": 50257, "width": 768, "batch": 4, "length": 128, "layers": 12}


def measure(vocab, width, batch, length, layers, threads):
    """Prints the best step in seconds, and the MiB that the model and its steps add to the process."""
    torch.set_num_threads(threads)
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    model = initialised(Gpt(vocab, length, width, width // 64, layers))
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4, fused=True)
    tokens, targets = map(torch.from_numpy, text(vocab, batch, length))

    def step():
        optimizer.zero_grad()
        model(tokens, targets).backward()
        optimizer.step()

    best = min(timed(step)[0] for _ in range(6))
    print(best, (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024)


def in_own_process(**changes):
    sizes = map(str, (BASE | changes).values())
    return map(float, subprocess.check_output([sys.executable, "-m", "pullback", "run", __file__, *sizes]).split())


def multiply_adds(**changes):
    vocab, width, batch, length, layers, _ = (BASE | changes).values()
    return batch * length * width * (vocab + layers * (12 * width + length))


if sys.argv[1:]:
    measure(*map(int, sys.argv[1:]))
else:
    time, memory = in_own_process()
    for name in ("batch", "length", "layers"):
        tenfold = {name: 10 * BASE[name]}
        longer, larger = in_own_process(**tenfold)
        work = multiply_adds(**tenfold) / multiply_adds()
        print(f"10 times the {name}: work {work:.1f}, time {longer / time:.1f}, memory {larger / memory:.1f} times")
    one, two = (next(in_own_process(**GPT2, threads=threads)) for threads in (1, 2))
    print(f"gpt2: {one:.2f} s on one thread, {two:.2f} s on two: {one / two:.2f} times as fast")
