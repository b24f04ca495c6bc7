"""Single ops beside PyTorch: `python sweep.py [WORD]` lists the cases that take over 1.2 times as long.

Each library runs in its own process, in alternating rounds, and a case's best time counts.
"""

import functools
import json
import math
import subprocess
import sys
import time

SIZES = {"small": (8, 16), "medium": (128, 256), "large": (1024, 1024)}
MATRICES = {"matrix": (512, 512), "batch": (4096, 8, 8)}
LIMIT, ROUNDS = 1.2, 2

# a holds general matrices, p positive-definite ones, and b as many right-hand sides as there are rows.
FACTORISATIONS = "cholesky(p); solve(a, b); eigh(p); svd(a); qr(a)"

# x and y are float32 matrices, m a mask, k whole numbers, i positions along a row, and r row numbers.
ANY_LAYOUT = """
x + y; x * 2; x / y; x.add_(y, alpha=0); x > y; m & m; ~m; torch.where(m, x, y); x.masked_fill(m, 0); x.clamp(-1, 1)
x.exp(); x.abs().log(); x.abs().sqrt(); x.tanh(); x.sigmoid(); x.sin(); x.tan(); x.atan(); x.erf(); x.pow(3); x.abs().pow(y)
x.floor(); x.relu(); F.gelu(x); F.silu(x); F.softplus(x); F.leaky_relu(x); F.elu(x); k + k; k * 3; k // 7; k == k
x.double(); x.half(); x.bfloat16(); x.long(); m.float(); k.float(); x.clone(); x.contiguous()
x.sum(); x.sum(0); x.sum(1); x.mean(1); x.amax(0); x.amax(1); x.max(1); x.argmax(0); x.argmax(1); x.var(0); x.var(1); x.norm()
x.norm(dim=1); m.sum(); m.any(); m.all(1); k.sum(1); x.logsumexp(1); x.cumsum(0); x.cumsum(1)
x.softmax(0); x.softmax(1); x.log_softmax(1); F.layer_norm(x, x.shape[1:]); F.rms_norm(x, x.shape[1:]); F.cross_entropy(x, i[:, 0])
x[r]; x[:, i[0]]; x[m]; x.gather(1, i); x.index_select(0, r); x.scatter(1, i, y); x.scatter_add(1, i, y); x.index_add(0, r, y)
m.nonzero(); x.tril(); x.flip(1); x.roll(3, 1); x.repeat(2, 1); F.pad(x, (1, 1)); F.embedding(r, x)
torch.cat([x, y]); torch.cat([x, y], 1); torch.stack([x, y], 2); x.sort(1); x.sort(0); x.topk(5, 1)
x @ y.t(); x.t() @ y; x @ y[0]; F.mse_loss(x, y); F.dropout(x, 0.1)
"""
ONE_LAYOUT = """
x + y[0]; x * y[:, :1]; x[0] + y[:, :1]; x + y.t().contiguous().t(); torch.zeros_like(x); torch.rand_like(x); torch.randn_like(x)
torch.arange(x.numel()); torch.eye(len(x)); h.float(); h + h; b.float(); b * b; b.sum(1); d + d; d.exp(); d.sum(1); d @ d.t()
d.abs().log(); d.sin(); d.cos(); d.abs().pow(d); d.erf(); d.tan(); d.sinh(); d.cosh(); d.tanh(); d.view(-1, 64).sum(0)
x.view(-1, 8).sum(1); x.view(-1, 8) * y.view(-1, 8)[:, :1]; x.view(-1, 4, 32).softmax(1); F.embedding_bag(r.view(-1, 4), x)
"""
# Powers of two and primes, alone and in batches. s makes real signals of a shape, and z complex ones.
FOURIER = """
rfft(s(1024)); rfft(s(2**20)); rfft(s(4096, 64)); rfft(s(256, 1024)); rfft(s(16, 65536)); rfft(s(256, 1024, dtype=torch.float64))
rfft(s(1009)); rfft(s(1000003)); rfft(s(4096, 61)); rfft(s(256, 1009)); rfft(s(8, 65537))
fft2(z(64, 64)); fft2(z(1024, 1024)); fft2(z(256, 32, 32)); fft2(z(16, 256, 256)); fft2(s(512, 512))
fft2(z(61, 61)); fft2(z(1021, 1021)); fft2(z(256, 31, 31)); fft2(z(16, 257, 257)); fft2(s(509, 509))
"""
COMPLEX = """
z(256, 256) @ z(256, 256); z(1024, 1024) @ z(1024, 1024); z(64, 32, 32) @ z(64, 32, 32); z(1024, 1024) @ z(1024); z(512, 512).mH @ z(512, 512)
z(512, 512, dtype=torch.complex128) @ z(512, 512, dtype=torch.complex128); z(4096, 4, 4) @ z(4096, 4, 4)
torch.einsum("bixy,ioxy->boxy", z(16, 32, 12, 12), z(32, 32, 12, 12))
z(128, 256) * z(128, 256); z(1024, 1024) * z(1024, 1024); z(1024, 1024) * s(1024); z(1024, 1024) / z(1024, 1024); z(1024, 1024).conj() * z(1024, 1024)
z(1024, 1024).abs(); z(1024, 1024).exp(); z(1024, 1024).sum(1); torch.polar(s(1024, 1024), s(1024, 1024))
"""


def cases():
    split = lambda text: [each.strip() for line in text.splitlines() for each in line.split(";") if each.strip()]
    yield from (("fft", "contiguous", f"torch.fft.{code}") for code in split(FOURIER))
    yield from (("complex", "contiguous", code) for code in split(COMPLEX))
    for size in SIZES:
        yield from ((size, layout, code) for layout in ("contiguous", "transposed") for code in split(ANY_LAYOUT))
        yield from ((size, "contiguous", code) for code in split(ONE_LAYOUT))
    for size in MATRICES:
        yield from ((size, "forward", f"linalg.{code}") for code in split(FACTORISATIONS))
        yield from ((size, "both ways", f"backward(linalg.{code})") for code in split(FACTORISATIONS))


def matrices(torch, shape, requires_grad):
    a, b, grad = (torch.randn(shape) for _ in range(3))
    named = dict(a=a, b=b, p=a @ a.mT / shape[-1] + torch.eye(shape[-1]))
    grads = {grad.dim(): grad, grad.dim() - 1: grad[..., 0].clone()}

    def backward(results):
        results = results if isinstance(results, tuple) else (results,)
        torch.autograd.grad(results, list(named.values()), [grads[each.dim()] for each in results], allow_unused=True)

    for each in named.values():
        each.requires_grad_(requires_grad)
    return named | dict(linalg=torch.linalg, backward=backward)


def operands(torch, size, layout):
    if size in MATRICES:
        return matrices(torch, MATRICES[size], layout == "both ways")
    if size in ("fft", "complex"):
        signal = functools.cache(torch.randn)
        return dict(torch=torch, s=signal, z=functools.partial(signal, dtype=torch.complex64))
    rows, columns = SIZES[size]
    laid = (lambda t: t.t().contiguous().t()) if layout == "transposed" else (lambda t: t)
    x, y = (laid(torch.randn(rows, columns)) for _ in range(2))
    named = dict(x=x, y=y, m=x > 0, k=(100 * x).long(), h=x.half(), b=x.bfloat16(), d=x.double())
    named |= dict(i=torch.randint(columns, (rows, columns)), r=torch.randint(rows, (rows,)))
    return named | dict(torch=torch, F=torch.nn.functional)


def best_time(call):
    best, deadline, rounds = math.inf, time.perf_counter() + 0.01, 0
    while rounds < 4 or time.perf_counter() < deadline:
        start = time.perf_counter()
        call()
        best, rounds = min(best, time.perf_counter() - start), rounds + 1
    return best


def measure(library, word):
    torch, made, times = __import__(library), {}, {}
    for size, layout, code in cases():
        if word in (name := f"{size:8}{layout:11}{code}"):
            if (size, layout) not in made:
                made[size, layout] = operands(torch, size, layout)
            times[name] = best_time(eval(f"lambda: {code}", made[size, layout]))
    print(json.dumps(times))


def compare(word):
    best = {"torch": {}, "pullback": {}}
    for _ in range(ROUNDS):
        for library, times in best.items():
            for name, taken in json.loads(subprocess.check_output([sys.executable, __file__, word, library])).items():
                times[name] = min(taken, times.get(name, math.inf))
    ratios = {name: best["pullback"][name] / theirs for name, theirs in best["torch"].items()}
    slow = sorted((name for name in ratios if ratios[name] > LIMIT), key=ratios.get, reverse=True)
    for name in ratios if word else slow:
        print(f"{ratios[name]:5.1f}  {1e6 * best['pullback'][name]:8.1f} us  {name}")
    mean = math.exp(sum(map(math.log, ratios.values())) / len(ratios))
    print(f"{len(slow)} of {len(ratios)} cases take over {LIMIT} times PyTorch's time; the geometric mean is {mean:.2f}")


if __name__ == "__main__":
    measure(sys.argv[2], sys.argv[1]) if len(sys.argv) > 2 else compare(sys.argv[1] if len(sys.argv) > 1 else "")
