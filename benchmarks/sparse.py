"""Times the products of a random sparse matrix with dense ones, in Pullback and in PyTorch.

Usage: python benchmarks/sparse.py [THREADS]. Each figure is the best of 15 calls, in milliseconds.
"""

import sys
import timeit
import warnings

import numpy as np
import torch

import pullback

SIZE, ENTRIES = 20_000, 400_000


def cases(lib):
    random = np.random.default_rng(0)
    positions = np.unique(random.integers(SIZE * SIZE, size=ENTRIES))
    values = random.standard_normal(len(positions), dtype=np.float32)
    coo = lib.sparse_coo_tensor(lib.tensor(np.stack(divmod(positions, SIZE))), lib.tensor(values), (SIZE, SIZE)).coalesce()
    csr = coo.to_sparse_csr()
    learnt = csr.clone().requires_grad_()
    vector, narrow, wide = (lib.randn(SIZE, *width) for width in ((), (16,), (128,)))
    tracked, rows = wide.clone().requires_grad_(), wide.T.contiguous()
    return {
        "CSR x vector": lambda: csr @ vector,
        "CSR x 16 columns": lambda: csr @ narrow,
        "CSR x 128 columns": lambda: csr @ wide,
        "128 rows x CSR": lambda: rows @ csr,
        "CSR x 128 columns, and the dense gradient": lambda: lib.autograd.grad(csr @ tracked, tracked, wide),
        "CSR x 128 columns, and both gradients": lambda: lib.autograd.grad(lib.sparse.mm(learnt, tracked), (learnt, tracked), wide),
        "COO x vector": lambda: coo @ vector,
        "COO x 128 columns": lambda: coo @ wide,
    }


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for lib in (pullback, torch):
        lib.set_num_threads(int(sys.argv[1]) if len(sys.argv) > 1 else 1)
    print("| Product | Pullback | PyTorch |\n|---|---|---|")
    for (name, ours), theirs in zip(cases(pullback).items(), cases(torch).values()):
        times = [min(timeit.repeat(call, number=1, repeat=15)) * 1e3 for call in (ours, theirs)]
        print(f"| {name} | {times[0]:.2f} | {times[1]:.2f} |", flush=True)
