"""TorchScript's annotations. Scripting and tracing return the Python code itself, which computes the same values."""

from typing import Any, Final, TypeVar

from .. import nn

__all__ = ["Final", "ScriptModule", "annotate", "export", "ignore", "is_scripting", "is_tracing", "script", "trace"]

_T = TypeVar("_T")


class ScriptModule(nn.Module):
    """A module like any other."""


def script(obj: _T, *args: Any, **kwargs: Any) -> _T:
    """Returns the Python object as it is."""
    return obj


trace = script_method = script_if_tracing = export = unused = interface = script
_script_if_tracing = _overload = _overload_method = script


def ignore(drop: Any = False, **kwargs: Any) -> Any:
    """A decorator that changes nothing."""
    return drop if callable(drop) else script


def annotate(the_type: Any, the_value: _T) -> _T:
    """Returns the value as it is."""
    return the_value


def is_scripting() -> bool:
    """False, as Python always runs the code."""
    return False


is_tracing = is_scripting
