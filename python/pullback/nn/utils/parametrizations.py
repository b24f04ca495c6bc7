"""Ready-made parametrizations of a weight."""

from typing import Any, TypeVar

from ..._C import ops as _ops
from ..._tensor import Tensor
from ...autograd import no_grad
from .. import functional as F
from ..modules.module import Module
from ._orthogonal import MAPS, _Orthogonal
from .parametrize import register_parametrization

_M = TypeVar("_M", bound=Module)


def orthogonal(
    module: _M, name: str = "weight", orthogonal_map: str | None = None, *, use_trivialization: bool = True
) -> _M:
    """Keeps the columns of a matrix, or of each in a batch, orthonormal. For a wide matrix, it keeps the rows so.

    The map is "matrix_exp", "cayley" or "householder". The default is the first for a square or complex weight, and
    otherwise the last.
    """
    weight = getattr(module, name, None)
    if not isinstance(weight, Tensor) or weight.dim() < 2:
        raise ValueError(f"orthogonal: {type(module).__name__} has no matrix, or batch of matrices, named {name!r}")
    if orthogonal_map is None:
        orthogonal_map = "matrix_exp" if weight.shape[-2] == weight.shape[-1] or weight.is_complex() else "householder"
    if orthogonal_map not in MAPS:
        raise ValueError(f"orthogonal: orthogonal_map must be one of {MAPS}, got {orthogonal_map!r}")
    if orthogonal_map == "householder" and weight.is_complex():
        raise ValueError("orthogonal: the householder map does not support complex weights; use matrix_exp or cayley")
    return register_parametrization(module, name, _Orthogonal(weight, orthogonal_map, use_trivialization), unsafe=True)


class _WeightNorm(Module):
    def __init__(self, dim: int | None = 0) -> None:
        super().__init__()
        self.dim = -1 if dim is None else dim

    def forward(self, weight_g: Tensor, weight_v: Tensor) -> Tensor:
        return _ops._weight_norm(weight_v, weight_g, self.dim)

    def right_inverse(self, weight: Tensor) -> tuple[Tensor, Tensor]:
        return _ops.norm_except_dim(weight, 2, self.dim), weight


class _OlderKeys:
    """Lets a module load the state that `nn.utils.weight_norm` saves."""

    def __init__(self, name: str) -> None:
        self.name = name

    def __call__(self, module: Module, state: dict[str, Any], prefix: str, *rest: Any) -> None:
        for i, suffix in enumerate("gv"):
            if (key := f"{prefix}{self.name}_{suffix}") in state:
                state[f"{prefix}parametrizations.{self.name}.original{i}"] = state.pop(key)


def weight_norm(module: _M, name: str = "weight", dim: int | None = 0) -> _M:
    """Learns the norms of the weight's slices along `dim` apart from their directions."""
    register_parametrization(module, name, _WeightNorm(dim), unsafe=True)
    module.register_load_state_dict_pre_hook(_OlderKeys(name))
    return module


def _as_matrix(weight: Tensor, dim: int) -> Tensor:
    return weight.movedim(dim, 0).reshape(weight.shape[dim], -1)


def _singular_guesses(matrix: Tensor, eps: float) -> list[Tensor]:
    return [
        F.normalize(_ops.randn(size, dtype=matrix.dtype, device=matrix.device), dim=0, eps=eps) for size in matrix.shape
    ]


def _largest_singular_value(matrix: Tensor, left: Tensor, right: Tensor, iterations: int, eps: float) -> Tensor:
    """First improves the two singular vectors in place by power iteration, beginning with `left`."""
    with no_grad():
        for _ in range(iterations):
            left.copy_(F.normalize(matrix @ right, dim=0, eps=eps))
            right.copy_(F.normalize(left @ matrix, dim=0, eps=eps))
    # Copies, as another call may come before the backward pass of this one.
    return left.clone() @ (matrix @ right.clone())


def _check_iterations(count: int) -> None:
    if count <= 0:
        raise ValueError(f"spectral_norm: n_power_iterations must be positive, got {count}")


def _output_axis(module: Module, dim: int | None) -> int:
    return int(getattr(module, "transposed", False)) if dim is None else dim


class _SpectralNorm(Module):
    def __init__(self, weight: Tensor, n_power_iterations: int, dim: int, eps: float) -> None:
        super().__init__()
        self.n_power_iterations = n_power_iterations
        self.dim = dim
        self.eps = eps
        if weight.dim() > 1:
            matrix = _as_matrix(weight.detach(), dim)
            for name, guess in zip(("_u", "_v"), _singular_guesses(matrix, eps), strict=True):
                self.register_buffer(name, guess)
            _largest_singular_value(matrix, self._u, self._v, 15, eps)

    def forward(self, weight: Tensor) -> Tensor:
        if weight.dim() == 1:
            return F.normalize(weight, dim=0, eps=self.eps)
        iterations = self.n_power_iterations if self.training else 0
        return weight / _largest_singular_value(_as_matrix(weight, self.dim), self._u, self._v, iterations, self.eps)


def spectral_norm(
    module: _M, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12, dim: int | None = None
) -> _M:
    """Divides the weight by an estimate of its largest singular value, which improves at each use in training."""
    _check_iterations(n_power_iterations)
    norm = _SpectralNorm(getattr(module, name), n_power_iterations, _output_axis(module, dim), eps)
    return register_parametrization(module, name, norm)
