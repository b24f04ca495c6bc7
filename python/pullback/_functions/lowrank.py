"""A few singular vectors or eigenvectors of a large matrix, from products with it. The matrix may be sparse."""

import itertools
from typing import TYPE_CHECKING

from .. import _C, linalg
from .._dtypes import finfo, strided
from .._tensor import Tensor

if TYPE_CHECKING:
    from .. import _op_stubs as _ops
else:
    from .._C import ops as _ops


def svd_lowrank(
    A: Tensor, q: int | None = 6, niter: int | None = 2, M: Tensor | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """`U`, `S` and `V` of rank `q`, such that `U @ diag(S) @ V.mH` is close to `A - M`.

    It is the randomised subspace iteration of Halko, Martinsson and Tropp (2011), with `niter` power steps.
    """
    if A.dim() < 2:
        raise ValueError(f"svd_lowrank: expected matrices, got shape {list(A.shape)}")
    shift = None if M is None else M.expand(A.shape)

    def times(x: Tensor) -> Tensor:
        return A @ x if shift is None else A @ x - shift @ x

    def adjoint_times(x: Tensor) -> Tensor:
        return A.mH @ x if shift is None else A.mH @ x - shift.mH @ x

    is_wide = A.shape[-2] < A.shape[-1]
    to_long, to_short = (adjoint_times, times) if is_wide else (times, adjoint_times)
    probes = _ops.randn(min(A.shape[-2:]), 6 if q is None else q, dtype=A.dtype, device=A.device)
    basis = linalg.qr(to_long(probes))[0]
    for _ in range(2 if niter is None else niter):
        basis = linalg.qr(to_long(linalg.qr(to_short(basis))[0]))[0]
    short, values, rotation = linalg.svd(to_short(basis), full_matrices=False)
    long = basis @ rotation.mH
    return (short, values, long) if is_wide else (long, values, short)


def pca_lowrank(A: Tensor, q: int | None = None, center: bool = True, niter: int = 2) -> tuple[Tensor, Tensor, Tensor]:
    """`svd_lowrank` of samples in rows, less their mean. The columns of `V` are the principal directions."""
    most = min(A.shape[-2:])
    q = min(6, most) if q is None else q
    if not 0 <= q <= most or niter < 0:
        raise ValueError(f"pca_lowrank: expected q from 0 to {most} and niter >= 0, got {q=} and {niter=}")
    if not center:
        return svd_lowrank(A, q, niter)
    if A.layout != strided:
        weights = _ops.full((A.shape[-2], 1), 1 / A.shape[-2], dtype=A.dtype, device=A.device)
        return svd_lowrank(A, q, niter, (A.mT @ weights).mT)
    return svd_lowrank(A - A.mean(-2, keepdim=True), q, niter)


def lobpcg(
    A: Tensor,
    k: int | None = None,
    B: Tensor | None = None,
    X: Tensor | None = None,
    n: int | None = None,
    iK: Tensor | None = None,
    niter: int | None = None,
    tol: float | None = None,
    largest: bool | None = None,
    method: str | None = None,
) -> tuple[Tensor, Tensor]:
    """The `k` largest or smallest eigenvalues of `A x = λ B x`, and their vectors, by Knyazev's method (2001).

    `A` is symmetric, and `B` positive-definite too. It iterates `n` vectors, starting from `X`, with the preconditioner
    `iK`. It stops at a relative residual of `tol`, or after `niter` steps unless that is -1. Both methods, "ortho" and
    "basic", keep an orthogonal basis. If a gradient is needed, the whole dense problem is solved instead.
    """
    k = (1 if X is None else X.shape[-1]) if k is None else k
    n = (k if n is None else n) if X is None else X.shape[-1]
    size = A.shape[-1]
    if A.dim() < 2 or A.shape[-2] != size or (B is not None and B.shape != A.shape):
        raise ValueError(f"lobpcg: A and B must be square and of one shape, and A has shape {list(A.shape)}")
    if not 1 <= k <= n <= size // 3:
        raise ValueError(f"lobpcg: expected 1 <= k <= n <= {size // 3}, a third of the rows, got {k=} and {n=}")
    if method not in (None, "ortho", "basic"):
        raise ValueError(f"lobpcg: the method must be 'ortho' or 'basic', got {method!r}")
    descending = largest is None or largest
    if _C.is_grad_enabled() and (A.requires_grad or (B is not None and B.requires_grad)):
        values, vectors = _eigenpairs(A.to_dense(), None if B is None else B.to_dense(), descending)
        return values[..., :k], vectors[..., :k]

    def weighted(x: Tensor) -> Tensor:
        return x if B is None else B @ x

    tol = finfo(A.dtype).eps ** 0.5 if tol is None else tol
    basis = _ops.randn(*A.shape[:-1], n, dtype=A.dtype, device=A.device) if X is None else X
    for _ in itertools.count() if niter == -1 else range(1 + (1000 if niter is None else max(niter, 0))):
        basis = linalg.qr(basis)[0]
        image, weighted_basis = A @ basis, weighted(basis)
        spectrum, mixes = _eigenpairs(basis.mH @ image, None if B is None else basis.mH @ weighted_basis, descending)
        values, mixes = spectrum[..., :n], mixes[..., :n]
        vectors, weighted_vectors = basis @ mixes, weighted_basis @ mixes
        residuals = image @ mixes - weighted_vectors * values.unsqueeze(-2)
        scales = spectrum.abs().amax(-1, keepdim=True) * weighted_vectors.norm(dim=-2)
        if (residuals.norm(dim=-2) <= tol * scales)[..., :k].all():
            break
        # The first columns of the basis span the last step's vectors, so the others give the direction of this step.
        directions = [basis[..., n:] @ mixes[..., n:, :]] if basis.shape[-1] > n else []
        basis = _ops.cat([vectors, residuals if iK is None else iK @ residuals, *directions], -1)
    return values[..., :k], vectors[..., :k]


def _eigenpairs(a: Tensor, b: Tensor | None, descending: bool) -> tuple[Tensor, Tensor]:
    """All solutions of a dense `a x = λ b x`."""
    if b is None:
        values, vectors = linalg.eigh(a)
    else:
        lower = linalg.cholesky(b)
        half = linalg.solve_triangular(lower, a, upper=False)
        values, whitened = linalg.eigh(linalg.solve_triangular(lower.mH, half, upper=True, left=False))
        vectors = linalg.solve_triangular(lower.mH, whitened, upper=True)
    return (values.flip(-1), vectors.flip(-1)) if descending else (values, vectors)
