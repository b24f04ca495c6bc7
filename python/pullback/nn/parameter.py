"""Tensors that register themselves when they are assigned to a module."""

import copy
from collections import OrderedDict
from typing import Any, ClassVar, NoReturn, Self, TypeGuard, cast

from .. import _pickled_names
from .._C import TensorBase
from .._C import ops as _ops
from .._tensor import Tensor, pickling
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

    def _reduce_for_pickle(self, whole_storage: bool) -> pickling.Reduced:
        if type(self) is not Parameter:
            return super()._reduce_for_pickle(whole_storage)
        arguments: tuple[Any, ...] = (self.detach(), self.requires_grad, OrderedDict())
        state = self.__getstate__()
        return (_rebuild_parameter_with_state, (*arguments, state)) if state else (_rebuild_parameter, arguments)


def _rebuild_parameter(data: Any, requires_grad: bool, hooks: Any) -> Any:
    return Parameter(data, requires_grad)


def _rebuild_parameter_with_state(data: Any, requires_grad: bool, hooks: Any, state: Any) -> Any:
    return pickling.with_state(_rebuild_parameter(data, requires_grad, hooks), state)


# PyTorch's files name the two functions there.
_pickled_names.publish("pullback._utils", _rebuild_parameter, _rebuild_parameter_with_state)


class Buffer(Tensor, metaclass=_MarkedInstances):
    """State that is not trained, and that `state_dict` includes if it is `persistent`. It keeps `data`'s type."""

    _mark = "_is_buffer"
    persistent: bool

    def __new__(cls, data: Tensor | None = None, *, persistent: bool = True) -> Self:
        leaf = _ops.empty(0) if data is None else data.detach().requires_grad_(data.requires_grad)
        vars(leaf).update({cls._mark: True, "persistent": persistent})
        return cast("Self", leaf)


# What may be called on a tensor that has no shape yet. These methods neither read nor write elements.
_LAZY_METHODS = {"to", "_to", "is_floating_point", "requires_grad_"}


class UninitializedTensorMixin:
    """A tensor whose shape is not yet known, and that refuses use until `materialize` gives it one.

    It keeps its identity then, so optimizers and other modules may hold it.
    """

    __slots__ = ()
    cls_to_become: ClassVar[type[Tensor]]

    def materialize(self: Any, shape: Any, device: Any = None, dtype: Any = None) -> None:
        """Gives it uninitialised memory, and makes it an ordinary parameter or buffer."""
        self.data = _ops.empty(shape, device=device or self.device, dtype=dtype or self.dtype)
        self.__class__ = self.cls_to_become

    def _placeholder(self) -> Tensor:
        """An empty vector of its dtype and device."""
        return _ops.empty(0, device=cast(Tensor, self).device, dtype=cast(Tensor, self).dtype)

    @classmethod
    def __torch_function__(cls, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func.__name__ in _LAZY_METHODS:
            return _disabled_torch_function(func, types, args, kwargs)
        raise ValueError(_no_values(func.__name__))

    @property
    def shape(self) -> NoReturn:
        raise RuntimeError(_no_values("shape"))

    @property
    def data(self) -> Any:
        raise ValueError(_no_values("data"))

    @data.setter
    def data(self, value: Tensor) -> None:
        vars(TensorBase)["data"].__set__(self, value)

    def numel(self) -> NoReturn:
        raise ValueError(_no_values("numel"))

    def dim(self) -> NoReturn:
        raise ValueError(_no_values("dim"))

    def __len__(self) -> NoReturn:
        raise ValueError(_no_values("len"))

    def __repr__(self) -> str:
        return f"<{type(self).__name__}>"

    def __reduce_ex__(self: Any, protocol: Any) -> Any:
        return type(self), (self.requires_grad, self.device, self.dtype), vars(self) or None

    def __deepcopy__(self: Any, memo: dict[int, Any]) -> Any:
        made = memo[id(self)] = type(self)(self.requires_grad, self.device, self.dtype)
        vars(made).update(copy.deepcopy(vars(self), memo))
        return made


def _no_values(use: str) -> str:
    return f"{use}: an uninitialized parameter or buffer has no shape or values; call its module once, or load a state"


class UninitializedParameter(UninitializedTensorMixin, Parameter):  # type: ignore[misc]
    """A parameter whose shape is not yet known."""

    cls_to_become = Parameter

    def __new__(cls, requires_grad: bool = True, device: Any = None, dtype: Any = None) -> Self:
        return cast("Self", Tensor._make_subclass(cls, _ops.empty(0, device=device, dtype=dtype), requires_grad))


class UninitializedBuffer(UninitializedTensorMixin, Tensor):  # type: ignore[misc]
    """A buffer whose shape is not yet known."""

    cls_to_become = Tensor

    def __new__(
        cls, requires_grad: bool = False, device: Any = None, dtype: Any = None, persistent: bool = True
    ) -> Self:
        made = Tensor._make_subclass(cls, _ops.empty(0, device=device, dtype=dtype), requires_grad)
        vars(made).update({Buffer._mark: True, "persistent": persistent})
        return cast("Self", made)


def is_lazy(param: object) -> TypeGuard[UninitializedTensorMixin]:
    """Whether this is a parameter or a buffer whose shape is not yet known."""
    return isinstance(param, UninitializedTensorMixin)
