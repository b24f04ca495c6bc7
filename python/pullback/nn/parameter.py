"""Tensors that register themselves when they are assigned to a module."""

import copy
from typing import Any, Self, cast

from .._C import ops as _ops
from .._tensor import Tensor
from ..overrides import _disabled_torch_function


class _MarkedInstances(type(Tensor)):  # type: ignore[misc]
    """Lets a tensor of any type count as an instance of the class whose `_mark` it carries."""

    def __instancecheck__(cls, instance: object) -> bool:
        mark = vars(cls).get("_mark")
        return super().__instancecheck__(instance) or (
            mark is not None and isinstance(instance, Tensor) and getattr(instance, mark, False)
        )


class Parameter(Tensor, metaclass=_MarkedInstances):
    """A leaf that shares `data`'s memory and that modules list for training. Ops on it give plain tensors.

    If `data` belongs to another tensor subclass, the result keeps that type and still counts as a `Parameter`.
    """

    _mark = "_is_param"
    __torch_function__ = _disabled_torch_function  # type: ignore[assignment]

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Self:
        if data is None:
            data = _ops.empty(0)
        if not isinstance(data, Tensor):
            raise TypeError(f"Parameter: expected a tensor, got {type(data).__name__}")
        if type(data) is Tensor or issubclass(type(data), Parameter):
            return cast("Self", Tensor._make_subclass(cls, data, requires_grad))
        leaf = data.detach().requires_grad_(requires_grad)
        if type(leaf) is not type(data):
            raise RuntimeError(
                f"Parameter: detach() on a {type(data).__name__} must keep its type, but gave a {type(leaf).__name__}"
            )
        vars(leaf)[cls._mark] = True
        return cast("Self", leaf)

    def __repr__(self) -> str:  # type: ignore[override]
        return f"Parameter containing:\n{super().__repr__()}"

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Unlike a plain tensor's copy, this one starts with no gradient."""
        result = memo[id(self)] = Parameter.__new__(type(self), self.detach().clone(), self.requires_grad)
        vars(result).update(copy.deepcopy(vars(self), memo))
        return result


class Buffer(Tensor, metaclass=_MarkedInstances):
    """State that is not trained, and that `state_dict` includes if it is `persistent`. It keeps `data`'s type."""

    _mark = "_is_buffer"
    persistent: bool

    def __new__(cls, data: Tensor | None = None, *, persistent: bool = True) -> Self:
        leaf = _ops.empty(0) if data is None else data.detach().requires_grad_(data.requires_grad)
        vars(leaf).update({cls._mark: True, "persistent": persistent})
        return cast("Self", leaf)


class UninitializedParameter(Parameter):
    """A parameter whose shape is not yet known. It keeps its identity when it gets one, so optimizers may hold it."""

    def __new__(cls, requires_grad: bool = True, device: Any = None, dtype: Any = None) -> Self:
        return cast("Self", Tensor._make_subclass(cls, _ops.empty(0, device=device, dtype=dtype), requires_grad))

    def materialize(self, shape: Any, device: Any = None, dtype: Any = None) -> None:
        self.data = _ops.empty(shape, device=device or self.device, dtype=dtype or self.dtype)
        self.__class__ = Parameter  # type: ignore[assignment]

    def __repr__(self) -> str:  # type: ignore[override]
        return "<UninitializedParameter>"


def is_lazy(param: object) -> bool:
    """Whether this is a parameter whose shape is not yet known."""
    return isinstance(param, UninitializedParameter)
