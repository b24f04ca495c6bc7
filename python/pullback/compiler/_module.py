"""A compiled module."""

import functools
from typing import Any

from .. import nn
from .._compiled import CompiledFunction, Settings


class CompiledModule:
    """Mixed into a module's class. The two modules have one `__dict__`, so they share weights, keys, hooks and mode."""

    __slots__ = ()
    _compiled: CompiledFunction

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        """Code that makes another module of `type(self)`, as slicing does, gets a plain one."""
        return cls.__bases__[1](*args, **kwargs)

    @staticmethod
    def of(module: nn.Module, settings: Settings) -> Any:
        original = module._orig_mod if isinstance(module, CompiledModule) else module
        made: Any = object.__new__(_compiled_class(type(original)))  # type: ignore[arg-type]
        object.__setattr__(made, "__dict__", vars(original))
        object.__setattr__(made, "_compiled", CompiledFunction(original, settings))
        return made

    @property
    def _orig_mod(self) -> Any:
        return self._compiled._function

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        compiled = self._compiled
        return compiled._call(compiled._function, args, kwargs)

    def forward(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._compiled._call(self._orig_mod.forward, args, kwargs)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return CompiledModule.of, (self._orig_mod, self._compiled._settings)


@functools.lru_cache(maxsize=256)
def _compiled_class(plain: type) -> type:
    return type(plain)(plain.__name__, (CompiledModule, plain), {"__slots__": ("_compiled",), "__module__": __name__})
