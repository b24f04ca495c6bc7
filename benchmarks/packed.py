"""Products with packed weights beside `linear` in float32: `python packed.py [ROWS]`, in the best of several rounds.

Each round goes through enough weights to leave the caches, as a model does. A rate counts the frozen products alone.
"""

import sys
import time

import pullback
from pullback.nn import functional, packed

SHAPES = [(576, 576), (192, 576), (1536, 576), (576, 1536), (2048, 2048), (8192, 2048), (2048, 8192)]
HEAD, RANK, ELEMENTS, ROUNDS = (49152, 576), 16, 30_000_000, 3
PACKINGS = ("exact", "int8", "int4")


def timed(function):
    """The calling thread's CPU time, which leaves out other programs. That thread spins while it waits for the others."""
    start = time.thread_time()
    result = function()
    return time.thread_time() - start, result


def rate(step, weights, products):
    """GFLOP/s, if `step(weight)` has that many multiply-adds."""
    seconds = min(timed(lambda: [step(weight) for weight in weights] and None)[0] for _ in range(ROUNDS))
    return 2e-9 * products * len(weights) / seconds


def layer_rates(rows, outputs, inputs):
    source, count = pullback.randn(outputs, inputs).bfloat16(), max(ELEMENTS // (outputs * inputs), 1)
    x, grad = pullback.randn(rows, inputs, requires_grad=True), pullback.randn(rows, outputs)
    a, b = pullback.randn(RANK, inputs, requires_grad=True), pullback.randn(outputs, RANK, requires_grad=True)
    work = rows * outputs * inputs

    def forward(layer, weight):
        layer(x, weight)

    def both_ways(y, *leaves):
        pullback.autograd.grad(y, (x, *leaves), grad)

    for packing in ("float32", *PACKINGS):
        layer = functional.linear if packing == "float32" else packed.linear
        weights = [source.float() if packing == "float32" else packed.pack(source, packing) for _ in range(count)]
        rates = [
            rate(lambda w: forward(layer, w), weights, work),
            rate(lambda w: both_ways(layer(x, w)), weights, 2 * work),
        ]
        if packing != "float32":
            rates.append(rate(lambda w: both_ways(packed.lora_linear(x, w, None, a, b, 2.0), a, b), weights, 2 * work))
        yield f"{packing} " + "/".join(f"{each:3.0f}" for each in rates)


def head_rates(rows):
    source = (0.05 * pullback.randn(HEAD)).bfloat16()
    x, targets = pullback.randn(rows, HEAD[1], requires_grad=True), pullback.randint(HEAD[0], (rows,))
    for packing in PACKINGS:
        seconds, head = timed(lambda: packed.pack(source, packing))
        speed = rate(lambda w: packed.linear_cross_entropy(x, w, targets).backward(), [head], 2 * rows * source.numel())
        yield f"{packing} {speed:3.0f} (packed in {1e3 * seconds:.0f} ms)"


if __name__ == "__main__":
    rows = int(sys.argv[1]) if len(sys.argv) > 1 else 300
    print(f"GFLOP/s for {rows} rows on {pullback.get_num_threads()} threads: forward/and backward/with LoRA")
    for shape in SHAPES:
        print(f"{list(shape)!s:13}", *layer_rates(rows, *shape), sep="   ")
    print("head and loss", *head_rates(rows), sep="   ")
