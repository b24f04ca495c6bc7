"""Accepts TorchScript's functions and annotations, so that scripts which use them run.

Nothing is compiled: scripted and traced code still runs as Python, which computes the same values. Use `compile` for
speed. `save` exports what was traced, so its file is a program of Pullback's, and not TorchScript. This package builds
on `nn`, `export` and `compiler`.
"""

import functools
import warnings
from collections.abc import Callable
from types import MethodType
from typing import Any, Final, Self, TypeVar

from .. import _pickled_names, nn
from ..export import _files
from ..export._runner import Runner
from ._annotated import has_type
from ._copies import _unchanged, copy_of, keep_mode
from ._programs import example_of, program_of, remember, try_out

__all__ = [
    "Attribute",
    "Error",
    "Final",
    "RecursiveScriptModule",
    "ScriptFunction",
    "ScriptModule",
    "TracerWarning",
    "annotate",
    "export",
    "freeze",
    "ignore",
    "is_scripting",
    "is_tracing",
    "load",
    "optimize_for_inference",
    "save",
    "script",
    "trace",
    "trace_module",
]

_T = TypeVar("_T")


class Error(Exception):
    """What a failed assertion is in TorchScript. Python's own errors are raised here instead."""


class TracerWarning(Warning):
    """Programs filter these. Pullback gives none."""


def Attribute(value: _T, type: Any) -> _T:
    """Returns the value as it is."""
    return value


class ScriptModule(nn.Module):
    """A module like any other."""


class RecursiveScriptModule(Runner, ScriptModule):
    """What `load` gives. As in a traced module, `train` and `eval` change nothing that it computes."""

    def train(self, mode: bool = True) -> Self:
        return ScriptModule.train(self, mode)

    def save(self, f: _files.File, _extra_files: dict[str, Any] | None = None) -> None:
        save(self, f, _extra_files)


class ScriptFunction:
    """A traced function. Calling it calls the original."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.__wrapped__ = function

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.__wrapped__(*args, **kwargs)

    def save(self, f: _files.File, _extra_files: dict[str, Any] | None = None) -> None:
        save(self, f, _extra_files)


def _saveable_copy(module: nn.Module) -> Any:
    made = copy_of(module)
    vars(made)["save"] = functools.partial(save, made)
    return made


def script(obj: _T, optimize: bool | None = None, *, example_inputs: Any = None) -> _T:
    """A module gives another that shares its tensors, and has a mode of its own. Anything else is returned as it is.

    The module can be saved only if `example_inputs`, a list of tuples of arguments, gives something to trace it with.
    """
    if not isinstance(obj, nn.Module):
        return obj
    made = _saveable_copy(obj)
    if examples := example_inputs.get(obj) if isinstance(example_inputs, dict) else example_inputs:
        remember(made, example_of(examples[0], None))
    return made


def trace(
    func: Any,
    example_inputs: Any = None,
    optimize: bool | None = None,
    check_trace: bool = True,
    check_inputs: Any = None,
    check_tolerance: float = 1e-5,
    strict: bool = True,
    *,
    example_kwarg_inputs: Any = None,
) -> Any:
    """As `script`, but a module stays in its present mode whatever `train` and `eval` ask, and the result can be saved.

    It calls `func` on the example, and warns if saving is going to fail.
    """
    if isinstance(func, MethodType) and isinstance(func.__self__, nn.Module) and func.__name__ == "forward":
        func = func.__self__
    if example_inputs is None and example_kwarg_inputs is None:
        raise RuntimeError("jit.trace: give example_inputs or example_kwarg_inputs")
    made = keep_mode(_saveable_copy(func)) if isinstance(func, nn.Module) else ScriptFunction(func)
    remember(made, example_of(example_inputs, example_kwarg_inputs))
    try_out(made)
    return made


def trace_module(
    mod: nn.Module,
    inputs: dict[str, Any],
    optimize: bool | None = None,
    check_trace: bool = True,
    check_inputs: Any = None,
    check_tolerance: float = 1e-5,
    strict: bool = True,
    *,
    example_inputs_is_kwarg: bool = False,
) -> Any:
    """As `trace`, with an example for each named method. The result can be saved only if that is `forward` alone."""
    if list(inputs) == ["forward"]:
        example = inputs["forward"]
        return trace(mod, example_kwarg_inputs=example) if example_inputs_is_kwarg else trace(mod, example)
    warnings.warn("jit.trace_module: the result will run, but a file can hold no method but forward", stacklevel=2)
    return keep_mode(_saveable_copy(mod))


def freeze(mod: nn.Module, preserved_attrs: list[str] | None = None, optimize_numerics: bool = True) -> Any:
    """A copy that shares the module's tensors, and stays in evaluation mode."""
    if mod.training:
        raise RuntimeError("jit.freeze: the module is in training mode; call eval() before you trace or freeze it")
    return keep_mode(copy_of(mod))


def optimize_for_inference(mod: nn.Module, other_methods: list[str] | None = None) -> Any:
    """As `freeze`, after `eval`."""
    return keep_mode(copy_of(mod).eval())


def save(m: Any, f: _files.File, _extra_files: dict[str, Any] | None = None) -> None:
    """Exports a traced module or function with its present weights. Only Pullback can read the file."""
    _files.write(m._program() if isinstance(m, Runner) else program_of(m), f, _extra_files)


def load(f: _files.File, map_location: Any = None, _extra_files: dict[str, Any] | None = None) -> RecursiveScriptModule:
    """Opens what `save` or `export.save` has written. A program is code: load only files that you trust."""
    native, stored = _files.read(f)
    if _extra_files is not None:
        _extra_files.update({name: stored[name] for name in _extra_files.keys() & stored.keys()})
    module = RecursiveScriptModule(native)
    return module if map_location is None else module.to(map_location)


def export(fn: _T) -> _T:
    """A decorator that changes nothing."""
    return fn


script_method = script_if_tracing = unused = interface = export
_script_if_tracing = _overload = _overload_method = export


def ignore(drop: Any = False, *, drop_on_export: bool = False) -> Any:
    """A decorator that changes nothing."""
    return drop if callable(drop) else export


def annotate(the_type: Any, the_value: _T) -> _T:
    """Returns the value as it is."""
    return the_value


def is_scripting() -> bool:
    """False, as Python always runs the code."""
    return False


is_tracing = is_scripting


def __getattr__(name: str) -> Any:
    """A global named `isinstance` would hide Python's from this module."""
    if name == "isinstance":
        return has_type
    raise AttributeError(name)


_pickled_names.publish(__name__, _unchanged)
