"""The older weight norm and spectral norm, which recompute a weight in a hook before each call of its module."""

from typing import TypeVar

from ..._C import ops as _ops
from ..._tensor import Tensor
from ...autograd import no_grad
from ..modules.module import Module
from ..parameter import Parameter
from .parametrizations import _as_matrix, _check_iterations, _largest_singular_value, _output_axis, _singular_guesses

_M = TypeVar("_M", bound=Module)


class _Recomputed:
    """A forward pre-hook that sets the attribute `name` from those with the `_suffixes`."""

    _suffixes: tuple[str, ...]
    name: str

    def compute_weight(self, module: Module) -> Tensor:
        raise NotImplementedError

    def __call__(self, module: Module, args: object) -> None:
        setattr(module, self.name, self.compute_weight(module))

    def _sources(self, module: Module) -> list[Tensor]:
        return [getattr(module, f"{self.name}_{suffix}") for suffix in self._suffixes]

    def _attach(self, module: _M, *sources: Tensor) -> _M:
        if self.name not in module._parameters:
            raise RuntimeError(
                f"{self.name!r} is not a parameter of this {type(module).__name__}; is it normalized already?"
            )
        weight = module._parameters.pop(self.name)
        for suffix, tensor in zip(self._suffixes, sources, strict=True):
            register = module.register_parameter if isinstance(tensor, Parameter) else module.register_buffer
            register(f"{self.name}_{suffix}", tensor)  # type: ignore[arg-type]
        setattr(module, self.name, _ops.detach(weight))
        module.register_forward_pre_hook(self)
        return module

    @classmethod
    def _detach(cls, module: _M, name: str) -> _M:
        for key, hook in module._forward_pre_hooks.items():
            if isinstance(hook, cls) and hook.name == name:
                with no_grad():
                    weight = hook.compute_weight(module)
                del module._forward_pre_hooks[key]
                for suffix in cls._suffixes:
                    delattr(module, f"{name}_{suffix}")
                setattr(module, name, Parameter(weight))
                return module
        raise ValueError(f"this {type(module).__name__} has no {cls.__name__} of {name!r}")


class WeightNorm(_Recomputed):
    """The hook by which `weight_norm` recomputes a weight before each call."""

    _suffixes = ("g", "v")

    def __init__(self, name: str, dim: int | None) -> None:
        self.name = name
        self.dim = -1 if dim is None else dim

    def compute_weight(self, module: Module) -> Tensor:
        magnitude, direction = self._sources(module)
        return _ops._weight_norm(direction, magnitude, self.dim)


class SpectralNorm(_Recomputed):
    """The hook by which `spectral_norm` recomputes a weight before each call."""

    _suffixes = ("orig", "u", "v")

    def __init__(self, name: str, n_power_iterations: int, dim: int, eps: float) -> None:
        self.name = name
        self.n_power_iterations = n_power_iterations
        self.dim = dim
        self.eps = eps

    def __call__(self, module: Module, args: object) -> None:
        setattr(module, self.name, self.compute_weight(module, module.training))

    def compute_weight(self, module: Module, do_power_iteration: bool = False) -> Tensor:
        weight, u, v = self._sources(module)
        iterations = self.n_power_iterations if do_power_iteration else 0
        return weight / _largest_singular_value(_as_matrix(weight, self.dim).t(), v, u, iterations, self.eps)


def weight_norm(module: _M, name: str = "weight", dim: int | None = 0) -> _M:
    """Replaces the parameter by `name_g`, the norms of its slices along `dim`, and `name_v`, their directions."""
    hook, weight = WeightNorm(name, dim), getattr(module, name).detach()
    return hook._attach(module, Parameter(_ops.norm_except_dim(weight, 2, hook.dim)), Parameter(weight.clone()))


def spectral_norm(
    module: _M, name: str = "weight", n_power_iterations: int = 1, eps: float = 1e-12, dim: int | None = None
) -> _M:
    """Keeps the parameter as `name_orig`, and divides it by an estimate of its largest singular value."""
    _check_iterations(n_power_iterations)
    hook, weight = SpectralNorm(name, n_power_iterations, _output_axis(module, dim), eps), getattr(module, name)
    return hook._attach(module, weight, *_singular_guesses(_as_matrix(weight, hook.dim), eps))


def remove_weight_norm(module: _M, name: str = "weight") -> _M:
    """Undoes `weight_norm`, and leaves a parameter with the weight's present value."""
    return WeightNorm._detach(module, name)


def remove_spectral_norm(module: _M, name: str = "weight") -> _M:
    """Undoes `spectral_norm`, and leaves a parameter with the weight's present value."""
    return SpectralNorm._detach(module, name)
