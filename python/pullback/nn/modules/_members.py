"""How a module registers its parameters, buffers and children."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from ..._tensor import Tensor
from ..parameter import Buffer, Parameter
from ._registry import Registry

if TYPE_CHECKING:
    from .module import Module

_REGISTRIES = ("_parameters", "_buffers", "_modules")


class Members:
    """The part of `Module` that sorts assigned attributes into its three registries. Any entry may be None."""

    _parameters: dict[str, Parameter | None]
    _buffers: dict[str, Tensor | None]
    _non_persistent_buffers_set: set[str]
    if TYPE_CHECKING:  # `typing.get_type_hints` on a subclass must be able to resolve every name.
        _modules: dict[str, Module | None]

    def __init__(self) -> None:
        vars(self).update({kind: Registry(self) for kind in _REGISTRIES}, _non_persistent_buffers_set=set())

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        self._check_member("_parameters", name, param, Parameter)
        if param is not None and not param.is_leaf:
            raise ValueError(f"parameter {name!r} must be a leaf; compute values that depend on others in forward()")
        self._parameters[name] = param

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Adds state that is not trained. `state_dict` includes it if it is `persistent`."""
        self._check_member("_buffers", name, tensor, Tensor)
        self._buffers[name] = tensor
        if persistent:
            self._non_persistent_buffers_set.discard(name)
        else:
            self._non_persistent_buffers_set.add(name)

    def add_module(self, name: str, module: Module | None) -> None:
        self._check_member("_modules", name, module, Members)
        self._modules[name] = module

    register_module = add_module

    def _check_member(self, kind: str, name: str, member: object, expected: type) -> None:
        if kind not in vars(self):
            raise AttributeError(f"cannot assign {name!r} before Module.__init__() has been called")
        if not isinstance(name, str):
            raise TypeError(f"a member's name must be a string, got {type(name).__name__}")
        if not name or "." in name:
            raise KeyError(f"a member's name must be non-empty and contain no '.', got {name!r}")
        if name not in vars(self)[kind] and hasattr(self, name):
            raise KeyError(f"attribute {name!r} already exists")
        if member is not None and not isinstance(member, expected):
            wanted = "Module" if expected is Members else expected.__name__
            raise TypeError(f"cannot assign a {type(member).__name__} to {name!r}: expected a {wanted} or None")

    def _registry_of(self, name: str) -> str | None:
        return next((kind for kind in _REGISTRIES if name in vars(self).get(kind, ())), None)

    def _vacate(self, name: str, keep: str) -> None:
        """Frees `name`, unless it is in the registry `keep`, where it holds its place in the order."""
        if self._registry_of(name) != keep and name in vars(self):
            Members.__delattr__(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        kind = self._registry_of(name)
        if isinstance(value, Parameter):
            self._vacate(name, keep="_parameters")
            self.register_parameter(name, value)
        elif kind == "_parameters":
            self.register_parameter(name, value)
        elif isinstance(value, Members) or kind == "_modules":
            self._vacate(name, keep="_modules")
            self.add_module(name, value)
        elif isinstance(value, Buffer):
            self._vacate(name, keep="_buffers")
            self.register_buffer(name, value, value.persistent)
        elif kind == "_buffers":
            self.register_buffer(name, value, name not in self._non_persistent_buffers_set)
        elif name in _REGISTRIES:
            self._replace_registry(name, dict(value))
        else:
            super().__setattr__(name, value)

    def _replace_registry(self, kind: str, members: dict[str, Any]) -> None:
        for name in vars(self).get(kind, ()):
            vars(self).pop(name, None)
        vars(self)[kind] = Registry(self)
        vars(self)[kind].update(members)

    def __getattr__(self, name: str) -> Any:
        """Members are found without this; it serves subclasses that call it from their own."""
        if kind := self._registry_of(name):
            return vars(self)[kind][name]
        raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}", name=name, obj=self)

    def __delattr__(self, name: str) -> None:
        if kind := self._registry_of(name):
            del vars(self)[kind][name]
            self._non_persistent_buffers_set.discard(name)
        else:
            super().__delattr__(name)

    def __dir__(self) -> list[str]:
        return [name for name in super().__dir__() if not name[0].isdigit()]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self).copy()

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._non_persistent_buffers_set = set(state["_non_persistent_buffers_set"])
        for kind in _REGISTRIES:
            self._replace_registry(kind, state[kind])
