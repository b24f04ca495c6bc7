"""Accepts TorchScript's functions and annotations, so that scripts which use them run.

Nothing is compiled: scripted and traced code still runs as Python, which computes the same values. Use `compile` for
speed and `export` for a stand-alone program. This package builds on `nn` and `compiler`.
"""

from types import MethodType
from typing import Any, Final, TypeVar

from .. import _pickled_names, nn
from ._copies import _unchanged, copy_of, keep_mode

__all__ = ["Final", "ScriptModule", "annotate", "export", "ignore", "is_scripting", "is_tracing", "script", "trace"]

_T = TypeVar("_T")


class ScriptModule(nn.Module):
    """A module like any other."""


def script(obj: _T, optimize: bool | None = None, *, example_inputs: Any = None) -> _T:
    """A module gives another that shares its tensors, and has a mode of its own. Anything else is returned as it is."""
    return copy_of(obj) if isinstance(obj, nn.Module) else obj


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
    """As `script`, but a module stays in its present mode whatever `train` and `eval` ask. It does not call `func`."""
    if isinstance(func, MethodType) and isinstance(func.__self__, nn.Module) and func.__name__ == "forward":
        func = func.__self__
    return keep_mode(copy_of(func)) if isinstance(func, nn.Module) else func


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


_pickled_names.publish(__name__, _unchanged)
