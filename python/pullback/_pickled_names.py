"""The names by which pickles refer to the package's classes and functions.

A pickle holds a module's path and a name in it, and must still open when the code has moved. So new pickles name public
modules only: `publish` gives whatever a private module defines the path of the public module that offers it. Pickles
that do name a private module are served by `MOVED`.
"""

import functools
import importlib
import sys
from importlib.machinery import ModuleSpec
from types import FunctionType, ModuleType
from typing import Any

# A module that stored pickles name, or `module:name` for a single name, and the module that has those names today.
# Stored files open in every later release, so no entry is ever removed.
MOVED = {
    "pullback._accelerator": "pullback._compat.accelerator",
    "pullback._checks": "pullback",
    "pullback._creation": "pullback",
    "pullback._functions": "pullback._functions.op_wrappers",
    "pullback._grad_scaler": "pullback.amp",
    "pullback._interchange": "pullback",
    "pullback._layer_functions": "pullback",
    "pullback._legacy_func": "pullback._compat.functorch",
    "pullback._legacy_types": "pullback._compat.legacy_types",
    "pullback._printing": "pullback",
    "pullback._settings": "pullback",
    "pullback._tensor_data": "pullback._tensor.conversions",
    "pullback._tensor_memory": "pullback._tensor.memory",
    "pullback._windows": "pullback",
    "pullback.distributions._composed": "pullback.distributions",
    "pullback.nn.modules._conversion": "pullback.nn.modules._module.conversion",
    "pullback.nn.modules._dicts": "pullback.nn.modules.container",
    "pullback.nn.modules._hooks": "pullback.nn.modules._module.hooks",
    "pullback.nn.modules._lists": "pullback.nn.modules.container",
    "pullback.nn.modules._members": "pullback.nn.modules._module.members",
    "pullback.nn.modules._state_dict": "pullback.nn.modules._module.state_dict",
    "pullback.nn.modules._tree": "pullback.nn.modules._module.tree",
    # PyTorch's plain pickles of tensors name this one.
    "pullback.storage:_load_from_bytes": "pullback.serialization",
}


def _is_private(value: Any) -> bool:
    return value.__module__.startswith("pullback.") and "._" in value.__module__


def publish(module: str, *values: Any) -> None:
    """Makes pickles name these classes and functions, and the classes' own methods, as members of `module`."""
    for value in values:
        private, value.__module__ = value.__module__, module
        for member in vars(value).values() if isinstance(value, type) else ():
            method = member.__func__ if type(member) is staticmethod else member
            if type(method) is FunctionType and method.__module__ == private:
                method.__module__ = module


def publish_exports(module: str) -> None:
    """Publishes what `module` offers from private modules: the names in its `__all__`, or without one all its names."""
    members = vars(sys.modules[module])
    for name in members.get("__all__", members):
        value = members.get(name)
        if isinstance(value, type | FunctionType) and value.__qualname__ == name and _is_private(value):
            publish(module, value)


def publish_methods(cls: type) -> None:
    """For a class that is assembled from private base classes: makes pickles name their methods as the class's own."""
    for base in cls.__mro__:
        for name, method in vars(base).items():
            if type(method) is FunctionType and _is_private(method) and getattr(cls, name) is method:
                method.__module__, method.__qualname__ = cls.__module__, f"{cls.__qualname__}.{name}"


def find_moved(module: str, name: str) -> Any:
    """What a stored pickle means by `name` in `module`. Raises AttributeError if `MOVED` does not lead to it."""
    home = MOVED.get(f"{module}:{name}") or MOVED.get(module)
    if home is None or name.startswith("__"):
        raise AttributeError(f"module {module!r} has no attribute {name!r}")
    return getattr(importlib.import_module(home), name)


class MovedModuleImporter:
    """Goes on `sys.meta_path`. `pickle` imports the module that a file names, so a moved one must be importable."""

    def find_spec(self, fullname: str, path: object, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(fullname, self) if fullname in MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        """None asks Python for an ordinary, empty module."""

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = functools.partial(find_moved, module.__name__)
