"""The modules that scripting and tracing give."""

import copy
import functools
from collections import OrderedDict
from types import MethodType
from typing import Any

from ..compiler._module import CompiledModule
from ..nn import Module


def copy_of(model: Module) -> Any:
    """A tree of new modules over the same tensors."""
    copies: dict[int, Module] = {}

    def copy_module(module: Module) -> Module:
        if isinstance(module, CompiledModule):
            module = module._orig_mod
        if id(module) not in copies:
            made = copies[id(module)] = object.__new__(type(module))
            vars(made).update({name: copy_value(value) for name, value in vars(module).items()})
        return copies[id(module)]

    def copy_value(value: Any) -> Any:
        if isinstance(value, Module):
            return copy_module(value)
        if isinstance(value, MethodType) and isinstance(value.__self__, Module):
            return MethodType(value.__func__, copy_module(value.__self__))
        if type(value) is functools.partial and len(value.args) == 1 and isinstance(value.args[0], Module):
            return functools.partial(value.func, copy_module(value.args[0]), **value.keywords)
        if type(value) in (dict, OrderedDict):
            return type(value)((key, copy_value(item)) for key, item in value.items())
        if type(value) in (list, tuple):
            return type(value)(map(copy_value, value))
        return copy.copy(value) if type(value) is set else value

    return copy_module(model)


def keep_mode(model: Module) -> Module:
    """Makes `train` and `eval` leave each module as it is, also when they are called on a parent."""
    for module in model.modules():
        vars(module)["train"] = functools.partial(_unchanged, module)
    return model


def _unchanged(module: Module, mode: bool = True) -> Module:
    return module
