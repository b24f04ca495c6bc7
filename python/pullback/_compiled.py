"""A compiled function, and its settings. They lie outside `compiler`, which imports `nn`, for `Module.compile`."""

import contextvars
import functools
import sys
import types
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from . import _C
from ._functorch import config

# Set while `export` runs a module. Its tensors have no values, so there is nothing to compile.
exporting = contextvars.ContextVar("exporting", default=False)

_MODES = (None, "default", "reduce-overhead", "max-autotune", "max-autotune-no-cudagraphs", "lite")
# PyTorch's back ends, each with the partitioner that saves the same tensors for the backward pass as it does.
_BACKENDS = {
    None: "min_cut",
    "inductor": "min_cut",
    "aot_eager_decomp_partition": "min_cut",
    "aot_eager_default_partitioner": "default",
    "aot_eager": "default",
    "eager": "default",
} | dict.fromkeys(("aot_ts", "cudagraphs", "onnxrt", "openxla", "ts", "tvm"), "min_cut")


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The keywords of `compile`. `mode` and `options` tune other compilers, and change nothing here."""

    fullgraph: bool = False
    dynamic: bool | None = None
    partitioner: str | None = None
    activation_memory_budget: float | None = None
    backend: Any = None
    mode: str | None = None
    options: dict[str, Any] | None = None
    name: str | None = None
    recompile_limit: int | None = None
    isolate_recompiles: bool = False

    def __post_init__(self) -> None:
        if callable(self.backend):
            raise NotImplementedError("compile: Pullback has no FX graphs, so a backend cannot be a function")
        if self.backend not in _BACKENDS:
            raise RuntimeError(f"compile: invalid backend {self.backend!r}; expected one of {list(_BACKENDS)[1:]}")
        if self.mode not in _MODES:
            raise RuntimeError(f"compile: unrecognized mode={self.mode!r}, should be one of {_MODES[1:]}")
        if self.partitioner not in (None, "default", "min_cut"):
            raise ValueError(f"compile: the partitioner must be 'default' or 'min_cut', got {self.partitioner!r}")

    def native(self) -> Any:
        budget = self.activation_memory_budget
        partitioner = self.partitioner or _BACKENDS[self.backend]
        return _C._compiler.Options(
            None if self.dynamic is None else bool(self.dynamic),
            bool(self.fullgraph),
            getattr(_C._compiler.Partitioner, partitioner),
            float(config.activation_memory_budget if budget is None else budget),
        )


class CompiledFunction:
    """Calls a function with its kernels deferred and compiled. A copy has compiled code of its own."""

    def __init__(self, function: Callable[..., Any], settings: Settings) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function = function
        self._settings = settings

    @functools.cached_property
    def _run(self) -> Callable[..., Any]:
        """The compiler is made by the first call, because programs may set the memory budget until then."""
        return _C._compiler.Compiler(self._settings.native()).run

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._call(self._function, args, kwargs)

    def _call(self, function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return function(*args, **kwargs) if exporting.get() else self._run(function, args, kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        binds = instance is not None and isinstance(self._function, types.FunctionType)
        return types.MethodType(self, instance) if binds else self

    def __reduce__(self) -> Any:
        name = getattr(self, "__qualname__", "")
        is_global = getattr(sys.modules.get(self.__module__), name, None) is self
        return name if is_global else (CompiledFunction, (self._function, self._settings))
