"""Calling a module, with the hooks around it."""

import warnings
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from ....utils.hooks import RemovableHandle, _add_hook
from .backward_hooks import Boundary
from .members import Members

_Hook = Callable[..., Any]
_TABLES = (
    "_forward_pre_hooks",
    "_forward_hooks",
    "_backward_pre_hooks",
    "_backward_hooks",
    "_forward_pre_hooks_with_kwargs",
    "_forward_hooks_with_kwargs",
    "_forward_hooks_always_called",
)

# Hooks for every module, each with the name of the table that it counts as part of. They run before a module's own.
_global_hooks: OrderedDict[int, tuple[str, _Hook]] = OrderedDict()
_global_with_kwargs: OrderedDict[int, bool] = OrderedDict()
_global_always_called: OrderedDict[int, bool] = OrderedDict()


def register_module_forward_pre_hook(hook: _Hook) -> RemovableHandle:
    """`Module.register_forward_pre_hook` for every module at once."""
    return _add_hook(_global_hooks, ("_forward_pre_hooks", hook))


def register_module_forward_hook(
    hook: _Hook, *, with_kwargs: bool = False, always_call: bool = False
) -> RemovableHandle:
    """`Module.register_forward_hook` for every module at once."""
    flags = (_global_with_kwargs, with_kwargs), (_global_always_called, always_call)
    return _add_hook(_global_hooks, ("_forward_hooks", hook), False, *flags)


def register_module_full_backward_pre_hook(hook: _Hook) -> RemovableHandle:
    """`Module.register_full_backward_pre_hook` for every module at once."""
    return _add_hook(_global_hooks, ("_backward_pre_hooks", hook))


def register_module_full_backward_hook(hook: _Hook) -> RemovableHandle:
    """`Module.register_full_backward_hook` for every module at once."""
    return _add_hook(_global_hooks, ("_backward_hooks", hook))


class Hooks(Members):
    """The part of `Module` that runs `forward`.

    Hooks of a kind run in the order of registration, unless one is added with `prepend`. A hook that returns None
    changes nothing.
    """

    # Each is keyed by the id of a hook's handle.
    _forward_pre_hooks: OrderedDict[int, _Hook]
    _forward_hooks: OrderedDict[int, _Hook]
    _backward_pre_hooks: OrderedDict[int, _Hook]
    _backward_hooks: OrderedDict[int, _Hook]
    _forward_pre_hooks_with_kwargs: OrderedDict[int, bool]
    _forward_hooks_with_kwargs: OrderedDict[int, bool]
    _forward_hooks_always_called: OrderedDict[int, bool]

    def __init__(self) -> None:
        super().__init__()
        vars(self).update({table: OrderedDict() for table in _TABLES})

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if (
            _global_hooks
            or self._forward_pre_hooks
            or self._forward_hooks
            or self._backward_pre_hooks
            or self._backward_hooks
        ):
            return self._call_with_hooks(args, kwargs)
        return self.forward(*args, **kwargs)

    def register_forward_pre_hook(
        self, hook: _Hook, *, prepend: bool = False, with_kwargs: bool = False
    ) -> RemovableHandle:
        """`hook(module, args)` may return new args; `hook(module, args, kwargs)` may return a pair of both."""
        return _add_hook(self._forward_pre_hooks, hook, prepend, (self._forward_pre_hooks_with_kwargs, with_kwargs))

    def register_forward_hook(
        self, hook: _Hook, *, prepend: bool = False, with_kwargs: bool = False, always_call: bool = False
    ) -> RemovableHandle:
        """`hook(module, args, [kwargs,] output)` may return a new output. With `always_call` it runs on failure too."""
        flags = (self._forward_hooks_with_kwargs, with_kwargs), (self._forward_hooks_always_called, always_call)
        return _add_hook(self._forward_hooks, hook, prepend, *flags)

    def register_full_backward_pre_hook(self, hook: _Hook, prepend: bool = False) -> RemovableHandle:
        """`hook(module, grad_output)` may return new gradients for the outputs."""
        return _add_hook(self._backward_pre_hooks, hook, prepend)

    def register_full_backward_hook(self, hook: _Hook, prepend: bool = False) -> RemovableHandle:
        """`hook(module, grad_input, grad_output)` may return new gradients for the positional arguments."""
        return _add_hook(self._backward_hooks, hook, prepend)

    def register_backward_hook(self, hook: _Hook) -> RemovableHandle:
        raise NotImplementedError("Pullback does not support register_backward_hook; use register_full_backward_hook")

    def _hooks_in(self, table: str) -> dict[int, _Hook]:
        """The global hooks and then the module's own, in a new dictionary, because a hook may remove itself.

        A global hook's key is `~id`, which is negative. Plain ids could clash, because those of an unpickled module
        were given out by another process.
        """
        return {~key: hook for key, (name, hook) in _global_hooks.items() if name == table} | dict(vars(self)[table])

    def _call_with_hooks(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        output = boundary = None
        started = set()
        try:
            for key, hook in self._hooks_in("_forward_pre_hooks").items():
                args, kwargs = self._run_pre_hook(key, hook, args, kwargs)
            before, after = (
                list(self._hooks_in(table).values()) for table in ("_backward_pre_hooks", "_backward_hooks")
            )
            if before or after:
                boundary = Boundary(self, before, after)
                args = boundary.enter(args)
            output = self.forward(*args, **kwargs)
            for key, hook in self._hooks_in("_forward_hooks").items():
                started.add(key)
                output = self._run_hook(key, hook, args, kwargs, output)
        except Exception:
            for key, hook in self._hooks_in("_forward_hooks").items():
                if (key in self._forward_hooks_always_called or ~key in _global_always_called) and key not in started:
                    try:
                        output = self._run_hook(key, hook, args, kwargs, output)
                    except Exception as second:  # noqa: BLE001 (it must not hide the first)
                        warnings.warn(f"a forward hook failed while handling another error: {second!r}", stacklevel=3)
            raise
        return output if boundary is None else boundary.leave(output)

    def _run_pre_hook(
        self, key: int, hook: _Hook, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[tuple[Any, ...], dict[str, Any]]:
        with_kwargs = key in self._forward_pre_hooks_with_kwargs
        result = hook(self, args, kwargs) if with_kwargs else hook(self, args)
        if result is None:
            return args, kwargs
        if not with_kwargs:
            return result if isinstance(result, tuple) else (result,), kwargs
        if not isinstance(result, tuple) or len(result) != 2:
            raise RuntimeError(f"a forward pre-hook with kwargs must return None or (args, kwargs), got {result!r}")
        return result

    def _run_hook(self, key: int, hook: _Hook, args: tuple[Any, ...], kwargs: dict[str, Any], output: Any) -> Any:
        with_kwargs = key in self._forward_hooks_with_kwargs or ~key in _global_with_kwargs
        result = hook(self, args, kwargs, output) if with_kwargs else hook(self, args, output)
        return output if result is None else result
