"""Hooks around an optimizer's steps, and around the saving and loading of its state."""

import functools
from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from .._parameters.replacements import check_not_replaced, replacements
from ..utils.hooks import RemovableHandle, _add_hook

_Hook = Callable[..., Any]

_global_hooks: dict[str, OrderedDict[int, _Hook]] = {"step_pre": OrderedDict(), "step_post": OrderedDict()}


def register_optimizer_step_pre_hook(hook: _Hook) -> RemovableHandle:
    """Calls `hook` before each step of every optimizer."""
    return _add_hook(_global_hooks["step_pre"], hook)


def register_optimizer_step_post_hook(hook: _Hook) -> RemovableHandle:
    """Calls `hook` after each step of every optimizer."""
    return _add_hook(_global_hooks["step_post"], hook)


def _with_step_hooks(step: _Hook) -> _Hook:
    @functools.wraps(step)
    def hooked(self: Any, *args: Any, **kwargs: Any) -> Any:
        if replacements:
            check_not_replaced(each for group in self.param_groups for each in group["params"])
        # Only the outermost `step` runs hooks, not one that it reaches through `super()`.
        if (
            not (vars(self).get("_hooks") or _global_hooks["step_pre"] or _global_hooks["step_post"])
            or type(self).step is not hooked
        ):
            return step(self, *args, **kwargs)
        args = (self, *args)
        for hook in [*_global_hooks["step_pre"].values(), *self._hooks_for("step_pre").values()]:
            args, kwargs = hook(self, args, kwargs) or (args, kwargs)
        result = step(*args, **kwargs)
        for hook in [*self._hooks_for("step_post").values(), *_global_hooks["step_post"].values()]:
            hook(self, args, kwargs)
        return result

    return hooked


class Hooks:
    """The part of `Optimizer` that keeps hooks."""

    def __getstate__(self) -> dict[str, Any]:
        """Leaves out the hooks."""
        return {name: value for name, value in vars(self).items() if name != "_hooks"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    def _hooks_for(self, event: str) -> OrderedDict[int, _Hook]:
        return vars(self).get("_hooks", {}).get(event, OrderedDict())

    def _add_event_hook(self, event: str, hook: _Hook, first: bool = False) -> RemovableHandle:
        return _add_hook(vars(self).setdefault("_hooks", {}).setdefault(event, OrderedDict()), hook, first)

    def register_step_pre_hook(self, hook: _Hook) -> RemovableHandle:
        """`hook(optimizer, args, kwargs)` may return a new pair of both. The optimizer is the first of `args`."""
        return self._add_event_hook("step_pre", hook)

    def register_step_post_hook(self, hook: _Hook) -> RemovableHandle:
        """`hook(optimizer, args, kwargs)` runs after each step."""
        return self._add_event_hook("step_post", hook)

    def register_state_dict_pre_hook(self, hook: _Hook, prepend: bool = False) -> RemovableHandle:
        """`hook(optimizer)` runs before the state is gathered."""
        return self._add_event_hook("save_pre", hook, prepend)

    def register_state_dict_post_hook(self, hook: _Hook, prepend: bool = False) -> RemovableHandle:
        """`hook(optimizer, state_dict)` may return another dictionary."""
        return self._add_event_hook("save_post", hook, prepend)

    def register_load_state_dict_pre_hook(self, hook: _Hook, prepend: bool = False) -> RemovableHandle:
        """`hook(optimizer, state_dict)` may return another dictionary to load."""
        return self._add_event_hook("load_pre", hook, prepend)

    def register_load_state_dict_post_hook(self, hook: _Hook, prepend: bool = False) -> RemovableHandle:
        """`hook(optimizer)` runs after loading."""
        return self._add_event_hook("load_post", hook, prepend)

    def _run_hooks(self, event: str) -> None:
        for hook in list(self._hooks_for(event).values()):
            hook(self)

    def _rewritten(self, event: str, state_dict: dict[str, Any]) -> dict[str, Any]:
        for hook in list(self._hooks_for(event).values()):
            state_dict = hook(self, state_dict) or state_dict
        return state_dict
