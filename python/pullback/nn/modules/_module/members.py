"""How a module registers its parameters, buffers and children."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from .... import _C
from ...._tensor import Tensor
from ....utils.hooks import RemovableHandle, _add_hook
from ...parameter import Buffer, Parameter

if TYPE_CHECKING:
    from ..module import Module

_REGISTRIES = ("_parameters", "_buffers", "_modules")

_Hook = Callable[..., Any]
_global_parameter_registration_hooks: OrderedDict[int, _Hook] = OrderedDict()
_global_buffer_registration_hooks: OrderedDict[int, _Hook] = OrderedDict()
_global_module_registration_hooks: OrderedDict[int, _Hook] = OrderedDict()


def register_module_parameter_registration_hook(hook: _Hook) -> RemovableHandle:
    """Calls `hook(module, name, parameter)` whenever any module gets a parameter. It may return another."""
    return _add_hook(_global_parameter_registration_hooks, hook)


def register_module_buffer_registration_hook(hook: _Hook) -> RemovableHandle:
    """Calls `hook(module, name, buffer)` whenever any module gets a buffer. It may return another."""
    return _add_hook(_global_buffer_registration_hooks, hook)


def register_module_module_registration_hook(hook: _Hook) -> RemovableHandle:
    """Calls `hook(module, name, child)` whenever any module gets a child. It may return another."""
    return _add_hook(_global_module_registration_hooks, hook)


def _after_hooks(hooks: OrderedDict[int, _Hook], module: Members, name: str, member: Any) -> Any:
    for hook in list(hooks.values()):
        if (replacement := hook(module, name, member)) is not None:
            member = replacement
    return member


class Members:
    """The part of `Module` that sorts assigned attributes into its three registries. Any entry may be None."""

    _parameters: dict[str, Parameter | None]
    _buffers: dict[str, Tensor | None]
    _non_persistent_buffers_set: set[str]
    if TYPE_CHECKING:  # `typing.get_type_hints` on a subclass must be able to resolve every name.
        _modules: dict[str, Module | None]

    def __init__(self) -> None:
        vars(self).update({kind: {} for kind in _REGISTRIES}, _non_persistent_buffers_set=set())

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__getattr__ is _default_getattr and cls.__getattribute__ is object.__getattribute__:
            _C._look_up_members_directly(cls)

    def register_parameter(self, name: str, param: Parameter | None) -> None:
        self._check_member("_parameters", name, param, Parameter)
        self._check_free("_parameters", name)
        if param is not None and not param.is_leaf:
            raise ValueError(f"parameter {name!r} must be a leaf; compute values that depend on others in forward()")
        self._parameters[name] = (
            None if param is None else _after_hooks(_global_parameter_registration_hooks, self, name, param)
        )

    def register_buffer(self, name: str, tensor: Tensor | None, persistent: bool = True) -> None:
        """Adds state that is not trained. `state_dict` includes it if it is `persistent`."""
        self._check_member("_buffers", name, tensor, Tensor)
        self._check_free("_buffers", name)
        self._buffers[name] = _after_hooks(_global_buffer_registration_hooks, self, name, tensor)
        if persistent:
            self._non_persistent_buffers_set.discard(name)
        else:
            self._non_persistent_buffers_set.add(name)

    def add_module(self, name: str, module: Module | None) -> None:
        self._check_member("_modules", name, module, Members)
        self._check_free("_modules", name)
        self._modules[name] = _after_hooks(_global_module_registration_hooks, self, name, module)

    register_module = add_module

    def _check_member(self, kind: str, name: str, member: object, expected: type) -> None:
        if kind not in vars(self):
            raise AttributeError(f"cannot assign {name!r} before Module.__init__() has been called")
        if not isinstance(name, str):
            raise TypeError(f"a member's name must be a string, got {type(name).__name__}")
        if not name or "." in name:
            raise KeyError(f"a member's name must be non-empty and contain no '.', got {name!r}")
        if member is not None and not isinstance(member, expected):
            wanted = "Module" if expected is Members else expected.__name__
            raise TypeError(f"cannot assign a {type(member).__name__} to {name!r}: expected a {wanted} or None")

    def _check_free(self, kind: str, name: str) -> None:
        if name not in vars(self)[kind] and hasattr(self, name):
            raise KeyError(f"attribute {name!r} already exists")

    def _registry_of(self, name: str) -> str | None:
        return next((kind for kind in _REGISTRIES if name in vars(self).get(kind, ())), None)

    def _vacate(self, name: str, keep: str) -> None:
        """Removes any attribute called `name`. One in the registry `keep` stays, to keep its place in the order."""
        vars(self).pop(name, None)
        if self._registry_of(name) not in (keep, None):
            Members.__delattr__(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        kind = self._registry_of(name)
        if isinstance(value, Parameter):
            self._vacate(name, keep="_parameters")
            self.register_parameter(name, value)
        elif kind == "_parameters":
            self.register_parameter(name, value)
        elif isinstance(value, Members) or kind == "_modules":
            # Unlike `add_module`, this reads no attribute: a wrapper's `__getattr__` may need this very child.
            self._check_member("_modules", name, value, Members)
            self._vacate(name, keep="_modules")
            self._modules[name] = _after_hooks(_global_module_registration_hooks, self, name, value)
        elif isinstance(value, Buffer):
            self._vacate(name, keep="_buffers")
            self.register_buffer(name, value, value.persistent)
        elif kind == "_buffers":
            self.register_buffer(name, value, name not in self._non_persistent_buffers_set)
        else:
            super().__setattr__(name, value)

    def __getattr__(self, name: str) -> Any:
        """Finds a member in the registries. Unless a class overrides this, the extension does the same faster."""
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
        members = (name for kind in _REGISTRIES for name in vars(self).get(kind, ()))
        return [name for name in {*super().__dir__(), *members} if not name[0].isdigit()]

    def __getstate__(self) -> dict[str, Any]:
        return vars(self).copy()

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Stored pickles may also hold each member as an ordinary attribute, which would hide later changes to it."""
        members = {name for kind in _REGISTRIES for name in state.get(kind, ())}
        vars(self).update({name: value for name, value in state.items() if name not in members})


_default_getattr = Members.__getattr__
