"""Orthogonal and unitary matrices as functions of unconstrained ones, after Lezcano-Casado's trivializations."""

from ... import linalg
from ..._C import ops as _ops
from ..._dtypes import finfo
from ..._tensor import Tensor
from .. import functional as F
from ..modules.module import Module

MAPS = ("matrix_exp", "cayley", "householder")


def _identity(rows: int, columns: int, like: Tensor) -> Tensor:
    return _ops.eye(rows, columns, dtype=like.dtype, device=like.device)


def _from_skew(tall: Tensor, orthogonal_map: str) -> Tensor:
    rows, columns = tall.shape[-2:]
    lower = F.pad(tall.tril(), (0, rows - columns))
    skew = lower - lower.mH
    if orthogonal_map == "matrix_exp":
        return linalg.matrix_exp(skew)[..., :columns]
    identity = _identity(rows, rows, tall)
    return linalg.solve(identity - skew / 2, identity + skew / 2)[..., :columns]


def _from_reflections(tall: Tensor) -> Tensor:
    """The reflections' vectors are below the diagonal. The diagonal holds the columns' signs, and is not learnt."""
    vectors = tall.tril(-1)
    product = linalg.householder_product(vectors, 2 / (1 + vectors.square().sum(-2)))
    # Weight decay shrinks the diagonal, so only its signs are read.
    return product.where(tall.diagonal(0, -2, -1).unsqueeze(-2) >= 0, -product)


def _to_reflections(tall: Tensor) -> Tensor:
    packed, factors = _ops.geqrf(tall)
    diagonal = packed.diagonal(0, -2, -1)
    # Where the factorisation needs no reflection, `_from_reflections` still makes one, which the sign must undo.
    diagonal.copy_(1 - 2 * ((diagonal < 0) != (factors == 0)).to(tall.dtype))
    return packed


def _completed(tall: Tensor) -> Tensor:
    """An orthogonal matrix whose first columns are those of `tall`, made orthonormal in order."""
    rows, columns = tall.shape[-2:]
    if rows == columns and (tall.mH @ tall).allclose(
        _identity(rows, rows, tall), atol=10 * rows * finfo(tall.dtype).eps
    ):
        return tall.clone()
    rest = _ops.randn(*tall.shape[:-1], rows - columns, dtype=tall.dtype, device=tall.device)
    basis, triangle = linalg.qr(_ops.cat([tall, rest], -1))
    return basis.where(triangle.diagonal(0, -2, -1).real.unsqueeze(-2) >= 0, -basis)


class _Orthogonal(Module):
    """With a trivialization, the result is `base` times a matrix that starts as the identity."""

    base: Tensor

    def __init__(self, weight: Tensor, orthogonal_map: str, use_trivialization: bool) -> None:
        super().__init__()
        self.shape = weight.shape
        self.orthogonal_map = orthogonal_map
        if use_trivialization:
            self.register_buffer("base", None)

    def _tall(self, matrix: Tensor) -> Tensor:
        """Transposes a wide weight. Done twice, it restores it."""
        return matrix.mT if self.shape[-2] < self.shape[-1] else matrix

    def forward(self, original: Tensor) -> Tensor:
        tall = self._tall(original)
        result = (
            _from_reflections(tall) if self.orthogonal_map == "householder" else _from_skew(tall, self.orthogonal_map)
        )
        return self._tall(self.base @ result if hasattr(self, "base") else result)

    def right_inverse(self, weight: Tensor) -> Tensor:
        if weight.shape != self.shape:
            raise ValueError(f"orthogonal: expected a weight of shape {list(self.shape)}, got {list(weight.shape)}")
        if hasattr(self, "base"):
            self.base = _completed(self._tall(weight))
            return -_identity(weight.shape[-2], weight.shape[-1], weight).expand(weight.shape)
        if self.orthogonal_map != "householder":
            raise NotImplementedError(
                f"orthogonal: {self.orthogonal_map} can be assigned to only with use_trivialization"
            )
        return self._tall(_to_reflections(self._tall(weight)))
