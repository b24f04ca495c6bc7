"""The compiler. A compiled function runs its Python code on every call, and only its kernels are deferred and fused.

Since the Python code always runs, no result can be stale. `compile` wraps a function or a module, `explain` shows what
the compiler does with a call, and `disable` and `set_stance` turn it off.

The compiler itself is in C++. This package imports `nn` and `export`. `Module.compile` also needs the wrapper of a
function, so that lies below both, in `pullback._compiled`.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from .. import _C, _pickled_names, nn
from .._compiled import _BACKENDS, CompiledFunction, Settings
from ..autograd.grad_mode import _Switch
from ..export._trace import is_exporting
from ._explain import Explanation, explain
from ._module import CompiledModule

__all__ = [
    "Explanation",
    "allow_in_graph",
    "assume_constant_result",
    "compile",
    "cudagraph_mark_step_begin",
    "disable",
    "explain",
    "is_compiling",
    "is_dynamo_compiling",
    "is_exporting",
    "list_backends",
    "reset",
    "set_stance",
]

_T = TypeVar("_T")

is_dynamo_compiling = _C._compiler.is_compiling
reset = _C._compiler.reset


def list_backends() -> list[str]:
    """The names that `compile` takes as its `backend`. They differ only in what is saved for the backward pass."""
    return sorted(name for name in _BACKENDS if name is not None)


def is_compiling() -> bool:
    """Whether the caller is being run by `compile` or by `export`."""
    return is_dynamo_compiling() or is_exporting()


def compile(model: Callable[..., Any] | None = None, *, disable: bool = False, **keywords: Any) -> Any:
    """Compiles a function or a module, or without one returns a decorator.

    fullgraph: reading a value that is yet to be computed raises, instead of splitting the graph.
    dynamic: whether machine code serves all sizes. By default it does once a size is seen to change.
    partitioner: "min_cut" saves the fewest bytes for backward; "default" recomputes nothing.
    activation_memory_budget: from 1, where only cheap ops are recomputed, to 0, where the least is saved.
    """
    settings = Settings(**keywords)
    if model is None:
        return functools.partial(compile, disable=disable, **keywords)
    if not callable(model):
        raise TypeError(f"compile: expected a function or a module, got {type(model).__name__}")
    if disable:
        return model
    return CompiledModule.of(model, settings) if isinstance(model, nn.Module) else CompiledFunction(model, settings)


def disable(fn: Callable[..., Any] | None = None, recursive: bool = True, *, reason: str | None = None) -> Any:
    """Makes a function, a module or a class's instances run eagerly, with all that they call, whoever calls them."""
    if fn is None:
        return disable
    if isinstance(fn, nn.Module):
        # Unlike a closure, a partial follows the module into a copy.
        forward = functools.partial(_run_eagerly, fn.forward)
        vars(forward)["__wrapped__"] = fn.forward  # Where `inspect.signature` looks.
        fn.forward = forward
        return fn
    if isinstance(fn, type):
        for name in ("__init__", "__call__"):
            if any(name in vars(base) for base in fn.__mro__[:-1]):
                setattr(fn, name, disable(getattr(fn, name)))
        return fn

    @functools.wraps(fn, updated=())
    def eagerly(*args: Any, **kwargs: Any) -> Any:
        return _C._compiler.run_eagerly(fn, args, kwargs)

    return eagerly


def _run_eagerly(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    return _C._compiler.run_eagerly(function, args, kwargs)


class set_stance(_Switch):
    """Chooses what compiled functions do with a call for which they have no code yet. Use it in `with`, or as a call.

    "default" compiles, "eager_on_recompile" runs op by op, "fail_on_recompile" does that and then raises, and
    "force_eager" captures nothing at all.
    """

    def __init__(
        self, stance: str = "default", *, skip_guard_eval_unsafe: bool = False, force_backend: Any = None
    ) -> None:
        if force_backend is not None:
            raise NotImplementedError("set_stance: force_backend is not supported; give the backend to compile")
        stances = _C._compiler.Stance.__members__
        # These two only postpone compiling, which is too quick here to be worth it.
        stance = "default" if stance in ("eager_then_compile", "aot_eager_then_compile") else stance
        if stance not in stances:
            raise RuntimeError(f"invalid stance {stance!r}; expected one of {list(stances)}")
        self.stance = stances[stance]
        self.prev = _C._compiler.set_stance(self.stance)
        self._is_set = True

    def __enter__(self) -> None:
        earlier = _C._compiler.set_stance(self.stance)
        # The constructor has set the stance for the first block already, and has kept the one before it.
        if not self._is_set:
            self.prev = earlier
        self._is_set = False

    def __exit__(self, *exception: object) -> None:
        _C._compiler.set_stance(self.prev)

    def __call__(self, function: Any) -> Any:
        _C._compiler.set_stance(self.prev)
        self._is_set = False
        return super().__call__(function)


def allow_in_graph(fn: _T) -> _T:
    """Changes nothing, because Python code is run and never traced."""
    return fn


assume_constant_result = allow_in_graph


def cudagraph_mark_step_begin() -> None:
    """Changes nothing on a CPU."""


_pickled_names.publish_exports(__name__)
_pickled_names.publish(__name__, CompiledFunction, CompiledModule, Settings)
