"""Sequences of points that fill the unit cube more evenly than random ones."""

from typing import Self

from . import _dtypes
from ._C import get_default_dtype
from ._C import ops as _ops
from ._functions.creation import from_numpy
from ._tensor import Tensor


class SobolEngine:
    """Sobol's sequence, with Joe and Kuo's direction numbers. SciPy supplies them, and must be installed.

    Without `scramble`, the points are PyTorch's. With it, they follow `seed`, or without one the global generator.
    """

    MAXBIT = 30
    MAXDIM = 21201

    def __init__(self, dimension: int, scramble: bool = False, seed: int | None = None) -> None:
        if not 1 <= dimension <= self.MAXDIM:
            raise ValueError(f"SobolEngine: the dimension must be in [1, {self.MAXDIM}], got {dimension}")
        try:
            from scipy.stats import qmc  # type: ignore[import-untyped]  # noqa: PLC0415 - it is optional
        except ImportError as error:
            raise ImportError("SobolEngine needs SciPy for its direction numbers: pip install 'scipy>=1.15'") from error
        self.dimension, self.scramble, self.seed = dimension, scramble, seed
        if scramble and seed is None:
            seed = int(_ops.randint(2**62, (), device="cpu"))
        self._sequence = qmc.Sobol(dimension, scramble=scramble, bits=self.MAXBIT, rng=int(seed or 0) % 2**64)

    @property
    def num_generated(self) -> int:
        return int(self._sequence.num_generated)

    def _check_count(self, n: int) -> None:
        left = 2**self.MAXBIT - self.num_generated
        if not 0 <= n <= left:
            raise ValueError(
                f"SobolEngine: the number of points must be between 0 and the {left} that are left, got {n}"
            )

    def draw(self, n: int = 1, out: Tensor | None = None, dtype: _dtypes.dtype | None = None) -> Tensor:
        """The next `n` points, as the rows of a matrix."""
        self._check_count(n)
        # SciPy warns unless its first draw is of a power of two, so the first point is drawn alone.
        counts = (1, n - 1) if n > 0 and self.num_generated == 0 else (n,)
        parts = [from_numpy(self._sequence.random(count)) for count in counts if count]
        points = _ops.cat(parts) if parts else _ops.empty(0, self.dimension)
        points = points.to(dtype or get_default_dtype())
        return points if out is None else out.resize_(points.shape).copy_(points)

    def draw_base2(self, m: int, out: Tensor | None = None, dtype: _dtypes.dtype | None = None) -> Tensor:
        """The next `2**m` points. The total drawn must be a power of two, at which the points are balanced."""
        total = self.num_generated + 2**m
        if total & (total - 1):
            raise ValueError(
                f"SobolEngine: {self.num_generated} points and 2**{m} more are not a power of two, so they would "
                "not be balanced; use draw() if that does not matter"
            )
        return self.draw(2**m, out, dtype)

    def reset(self) -> Self:
        """Starts the same sequence again."""
        self._sequence.reset()
        return self

    def fast_forward(self, n: int) -> Self:
        """Skips `n` points."""
        self._check_count(n)
        if n:
            self._sequence.fast_forward(n)
        return self

    def __repr__(self) -> str:
        scramble, seed = ", scramble=True" * self.scramble, f", seed={self.seed}" * (self.seed is not None)
        return f"{type(self).__name__}(dimension={self.dimension}{scramble}{seed})"
