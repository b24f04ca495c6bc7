"""The base class of layers and models."""

from __future__ import annotations

import textwrap
from collections.abc import Callable
from typing import Any, Self

from ... import _pickled_names
from ..._compiled import CompiledFunction, Settings
from ..._parameters.gradients import clear_gradients
from ._module.conversion import Conversion
from ._module.hooks import (
    Hooks,
    register_module_forward_hook,
    register_module_forward_pre_hook,
    register_module_full_backward_hook,
    register_module_full_backward_pre_hook,
)
from ._module.members import (
    Members,
    _global_buffer_registration_hooks,
    _global_module_registration_hooks,
    _global_parameter_registration_hooks,
    register_module_buffer_registration_hook,
    register_module_module_registration_hook,
    register_module_parameter_registration_hook,
)
from ._module.state_dict import _EXTRA_STATE, IncompatibleKeys, State, _WithoutModule

__all__ = [
    "Module",
    "_global_buffer_registration_hooks",
    "_global_module_registration_hooks",
    "_global_parameter_registration_hooks",
    "register_module_buffer_registration_hook",
    "register_module_forward_hook",
    "register_module_forward_pre_hook",
    "register_module_full_backward_hook",
    "register_module_full_backward_pre_hook",
    "register_module_module_registration_hook",
    "register_module_parameter_registration_hook",
]

_EXTRA_STATE_KEY_SUFFIX = _EXTRA_STATE
_IncompatibleKeys = IncompatibleKeys


def _missing_forward(self: Module, *args: Any, **kwargs: Any) -> Any:
    raise NotImplementedError(f"{type(self).__name__} does not define forward()")


class Module(Hooks, State, Conversion):
    """A function with state. A subclass defines `forward`, and assigns its parameters and children as attributes."""

    training: bool
    # Whether `__init__` goes on to the bases that follow `Module`, with its arguments.
    call_super_init: bool = False
    # A variable to type checkers, so that each subclass may choose its own signature.
    forward: Callable[..., Any] = _missing_forward

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        if (args or kwargs) and not self.call_super_init:
            raise TypeError(f"{type(self).__name__}.__init__() takes no arguments, got {[*args, *kwargs]}")
        super().__init__()
        vars(self)["training"] = True
        if self.call_super_init:
            super(Members, self).__init__(*args, **kwargs)

    def train(self, mode: bool = True) -> Self:
        """Sets `training` here and in every descendant."""
        if not isinstance(mode, bool):
            raise ValueError(f"train: the mode must be a bool, got {mode!r}")
        self.training = mode
        for child in self.children():
            child.train(mode)
        return self

    def eval(self) -> Self:
        return self.train(False)

    def apply(self, fn: Callable[[Module], object]) -> Self:
        """Calls `fn` on every module, children before their parent."""
        for child in self.children():
            child.apply(fn)
        fn(self)
        return self

    def requires_grad_(self, requires_grad: bool = True) -> Self:
        for parameter in self.parameters():
            parameter.requires_grad_(requires_grad)
        return self

    def zero_grad(self, set_to_none: bool = True) -> None:
        clear_gradients(self.parameters(), set_to_none)

    def compile(self, *, disable: bool = False, **options: Any) -> None:
        """Compiles this module's `forward` in place. It takes the keywords of `pullback.compile`."""
        settings = Settings(**options)
        if not disable:
            self.forward = CompiledFunction(self.forward, settings)

    def extra_repr(self) -> str:
        """The settings that `repr` shows between the parentheses."""
        return ""

    def _get_name(self) -> str:
        return type(self).__name__

    def _child_reprs(self) -> list[str]:
        return [f"({name}): {child!r}" for name, child in self._modules.items()]

    def __repr__(self) -> str:
        settings, children = self.extra_repr().splitlines(), self._child_reprs()
        if len(settings) <= 1 and not children:
            return f"{self._get_name()}({''.join(settings)})"
        body = textwrap.indent("\n".join(settings + children), "  ")
        return f"{self._get_name()}(\n{body}\n)"


_pickled_names.publish_exports(__name__)
_pickled_names.publish(__name__, IncompatibleKeys, _WithoutModule)
_pickled_names.publish_methods(Module)
