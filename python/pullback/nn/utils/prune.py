"""Pruning: a mask holds some of a parameter's elements at zero.

A pruned `weight` becomes the parameter `weight_orig` and the buffer `weight_mask`, and a hook multiplies the two before
each call of the module. An `amount` is a count if it is an integer, and otherwise a share of what is not yet pruned.
"""

import abc
import numbers
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, TypeVar

from ..._C import ops as _ops
from ..._dtypes import bool as bool_dtype
from ..._tensor import Tensor
from ..modules.module import Module

_M = TypeVar("_M", bound=Module)


def _checked(amount: float) -> float:
    if not isinstance(amount, numbers.Real):
        raise TypeError(f"prune: the amount must be a number, got {type(amount).__name__}")
    if amount < 0 or (amount > 1 and not isinstance(amount, numbers.Integral)):
        raise ValueError(f"prune: the amount must be a count, or a float in [0, 1], got {amount}")
    return amount


def _lowest(scores: Tensor, amount: float) -> Tensor:
    """Where the `amount` smallest of a vector lie."""
    count = int(amount) if isinstance(amount, numbers.Integral) else round(amount * len(scores))
    if count > len(scores):
        raise ValueError(f"prune: cannot prune {count} of {len(scores)}")
    return scores.topk(count, largest=False).indices


def _without_elements(mask: Tensor, scores: Tensor, amount: float) -> Tensor:
    return mask.flatten().index_fill(0, _lowest(scores.flatten(), amount), 0).view(mask.shape)


def _slices(t: Tensor, dim: int) -> Tensor:
    """A row for each slice along `dim`."""
    if t.dim() < 2:
        raise ValueError(f"prune: structured pruning needs at least 2 dimensions, got shape {list(t.shape)}")
    return t.movedim(dim, 0).flatten(1)


def _hook_of(module: Module, name: str) -> "tuple[int, BasePruningMethod] | None":
    for key, hook in module._forward_pre_hooks.items():
        if isinstance(hook, BasePruningMethod) and hook._tensor_name == name:
            return key, hook
    return None


def _scores_for(t: Tensor, importance_scores: Tensor | None) -> Tensor:
    if importance_scores is not None and importance_scores.shape != t.shape:
        raise AssertionError(f"prune: importance_scores has shape {list(importance_scores.shape)}, not {list(t.shape)}")
    return t if importance_scores is None else importance_scores


class BasePruningMethod(abc.ABC):
    """A subclass defines `compute_mask`, and sets `PRUNING_TYPE` to "unstructured", "structured" or "global"."""

    _tensor_name: str

    def __call__(self, module: Module, inputs: object) -> None:
        setattr(module, self._tensor_name, self.apply_mask(module))

    @abc.abstractmethod
    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        """`default_mask`, with further zeros chosen from the scores `t`."""

    def apply_mask(self, module: Module) -> Tensor:
        """The pruned parameter's present value."""
        whole: Tensor = getattr(module, f"{self._tensor_name}_orig")
        mask: Tensor = getattr(module, f"{self._tensor_name}_mask")
        return whole * mask.to(whole.dtype)

    @classmethod
    def apply(
        cls, module: Module, name: str, *args: Any, importance_scores: Tensor | None = None, **kwargs: Any
    ) -> "BasePruningMethod":
        """Prunes with `cls(*args, **kwargs)`, on top of any earlier pruning. Returns the module's hook."""
        method: BasePruningMethod = cls(*args, **kwargs)
        method._tensor_name = name
        value, earlier = getattr(module, name), _hook_of(module, name)
        if earlier is not None:
            before = earlier[1]
            method = PruningContainer(*(before if isinstance(before, PruningContainer) else [before]), method)
        elif name not in module._parameters:
            raise TypeError(f"prune: {name!r} is not a parameter of this {type(module).__name__}")
        kept = _ops.ones_like(value) if earlier is None else getattr(module, f"{name}_mask").detach().clone()
        # The module changes only once nothing can fail.
        mask = method.compute_mask(_scores_for(value, importance_scores), kept)
        if earlier is None:
            delattr(module, name)
            module.register_parameter(f"{name}_orig", value)
        else:
            del module._forward_pre_hooks[earlier[0]]
        module.register_buffer(f"{name}_mask", mask)
        method(module, ())
        module.register_forward_pre_hook(method)
        return method

    def prune(self, t: Tensor, default_mask: Tensor | None = None, importance_scores: Tensor | None = None) -> Tensor:
        """A pruned copy of a tensor."""
        kept = _ops.ones_like(t) if default_mask is None else default_mask
        return t * self.compute_mask(_scores_for(t, importance_scores), kept)

    def remove(self, module: Module) -> None:
        """Writes the zeros into the parameter, and gives it its name back."""
        name = self._tensor_name
        parameter = getattr(module, f"{name}_orig")
        parameter.data = self.apply_mask(module).detach()
        for suffix in ("", "_orig", "_mask"):
            delattr(module, name + suffix)
        setattr(module, name, parameter)


class PruningContainer(BasePruningMethod):
    """The methods that have pruned one parameter, in their order."""

    def __init__(self, *args: BasePruningMethod) -> None:
        self._pruning_methods: tuple[BasePruningMethod, ...] = ()
        if args and hasattr(args[0], "_tensor_name"):
            self._tensor_name = args[0]._tensor_name
        for method in args:
            self.add_pruning_method(method)

    def add_pruning_method(self, method: BasePruningMethod) -> None:
        """Appends a method, which must be for the same parameter."""
        if not isinstance(method, BasePruningMethod):
            raise TypeError(f"prune: expected a BasePruningMethod, got {type(method).__name__}")
        ours, theirs = (getattr(each, "_tensor_name", None) for each in (self, method))
        if ours != theirs:
            raise ValueError(f"prune: cannot add a method for {theirs!r} to those for {ours!r}")
        self._pruning_methods += (method,)

    def __len__(self) -> int:
        return len(self._pruning_methods)

    def __iter__(self) -> Iterator[BasePruningMethod]:
        return iter(self._pruning_methods)

    def __getitem__(self, idx: int) -> BasePruningMethod:
        return self._pruning_methods[idx]

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        """Applies the last method to the elements or slices that are left."""
        method: Any = self[-1]
        mask = default_mask.to(t.dtype, copy=True)
        left: Any
        if method.PRUNING_TYPE == "unstructured":
            left = mask == 1
        elif method.PRUNING_TYPE == "structured":
            left = (*[slice(None)] * (method.dim % t.dim()), _slices(mask, method.dim).to(bool_dtype).any(1))
        elif method.PRUNING_TYPE == "global":
            left = ...
        else:
            raise ValueError(f"prune: unknown PRUNING_TYPE {method.PRUNING_TYPE!r}")
        mask[left] = method.compute_mask(t[left], mask[left]).to(mask.dtype)
        return mask


class Identity(BasePruningMethod):
    """Prunes nothing."""

    PRUNING_TYPE = "unstructured"

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return default_mask


class RandomUnstructured(BasePruningMethod):
    """Prunes elements at random."""

    PRUNING_TYPE = "unstructured"

    def __init__(self, amount: float) -> None:
        self.amount = _checked(amount)

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return _without_elements(default_mask, _ops.randperm(t.numel()), self.amount)


class L1Unstructured(BasePruningMethod):
    """Prunes the elements of least magnitude."""

    PRUNING_TYPE = "unstructured"

    def __init__(self, amount: float) -> None:
        self.amount = _checked(amount)

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        return _without_elements(default_mask, t.detach().abs(), self.amount)

    @classmethod
    def apply(  # type: ignore[override]
        cls, module: Module, name: str, amount: float, importance_scores: Tensor | None = None
    ) -> BasePruningMethod:
        return super().apply(module, name, amount=amount, importance_scores=importance_scores)


class RandomStructured(BasePruningMethod):
    """Prunes slices along `dim` at random."""

    PRUNING_TYPE = "structured"

    def __init__(self, amount: float, dim: int = -1) -> None:
        self.amount, self.dim = _checked(amount), dim

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        order = _ops.randperm(len(_slices(t, self.dim)))
        return default_mask.index_fill(self.dim, _lowest(order, self.amount), 0)


class LnStructured(BasePruningMethod):
    """Prunes the slices along `dim` that have the least `n`-norm."""

    PRUNING_TYPE = "structured"

    def __init__(self, amount: float, n: Any, dim: int = -1) -> None:
        self.amount, self.n, self.dim = _checked(amount), n, dim

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        norms = _slices(t.detach(), self.dim).norm(self.n, 1)
        return default_mask.index_fill(self.dim, _lowest(norms, self.amount), 0)

    @classmethod
    def apply(  # type: ignore[override]
        cls, module: Module, name: str, amount: float, n: Any, dim: int = -1, importance_scores: Tensor | None = None
    ) -> BasePruningMethod:
        return super().apply(module, name, amount=amount, n=n, dim=dim, importance_scores=importance_scores)


class CustomFromMask(BasePruningMethod):
    """Prunes where `mask` is zero."""

    PRUNING_TYPE = "global"

    def __init__(self, mask: Tensor) -> None:
        self.mask = mask

    def compute_mask(self, t: Tensor, default_mask: Tensor) -> Tensor:
        if self.mask.shape != default_mask.shape:
            raise AssertionError(f"prune: the mask has shape {list(self.mask.shape)}, not {list(default_mask.shape)}")
        return default_mask * self.mask.to(default_mask.dtype)


def identity(module: _M, name: str) -> _M:
    """Gives the parameter a mask of ones, so that the module can load a pruned one's state."""
    Identity.apply(module, name)
    return module


def random_unstructured(module: _M, name: str, amount: float) -> _M:
    """Prunes elements at random."""
    RandomUnstructured.apply(module, name, amount)
    return module


def l1_unstructured(module: _M, name: str, amount: float, importance_scores: Tensor | None = None) -> _M:
    """Prunes the elements whose values, or `importance_scores`, have the least magnitude."""
    L1Unstructured.apply(module, name, amount, importance_scores=importance_scores)
    return module


def random_structured(module: _M, name: str, amount: float, dim: int) -> _M:
    """Prunes slices along `dim` at random."""
    RandomStructured.apply(module, name, amount, dim)
    return module


def ln_structured(
    module: _M, name: str, amount: float, n: Any, dim: int, importance_scores: Tensor | None = None
) -> _M:
    """Prunes the slices along `dim` whose values, or `importance_scores`, have the least `n`-norm."""
    LnStructured.apply(module, name, amount, n, dim, importance_scores=importance_scores)
    return module


def custom_from_mask(module: _M, name: str, mask: Tensor) -> _M:
    """Prunes where `mask` is zero."""
    CustomFromMask.apply(module, name, mask)
    return module


def global_unstructured(
    parameters: Iterable[tuple[Module, str]],
    pruning_method: Any,
    importance_scores: Mapping[tuple[Module, str], Tensor] | None = None,
    **kwargs: Any,
) -> None:
    """Prunes several parameters as if they were one vector, with `pruning_method(**kwargs)`."""
    method, pairs = pruning_method(**kwargs), [(module, name) for module, name in parameters]
    if method.PRUNING_TYPE != "unstructured":
        raise TypeError(f"global_unstructured: needs an unstructured method, got {pruning_method.__name__}")
    scores = [_scores_for(getattr(*pair), (importance_scores or {}).get(pair)) for pair in pairs]
    masks = [getattr(module, f"{name}_mask", _ops.ones_like(getattr(module, name))) for module, name in pairs]
    whole = PruningContainer(method).compute_mask(*(_ops.cat([t.flatten() for t in ts]) for ts in (scores, masks)))
    for (module, name), before, part in zip(pairs, masks, whole.split([t.numel() for t in masks]), strict=True):
        custom_from_mask(module, name, part.view(before.shape))


def remove(module: _M, name: str) -> _M:
    """Makes the pruning permanent: the parameter keeps its zeros, and loses its mask and hook."""
    if (found := _hook_of(module, name)) is None:
        raise ValueError(f"prune: {name!r} of this {type(module).__name__} has not been pruned")
    found[1].remove(module)
    del module._forward_pre_hooks[found[0]]
    return module


def is_pruned(module: Module) -> bool:
    """Whether the module or a descendant has a pruned parameter."""
    hooks = (hook for each in module.modules() for hook in each._forward_pre_hooks.values())
    return any(isinstance(hook, BasePruningMethod) for hook in hooks)
