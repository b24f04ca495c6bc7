"""Reporting the error of a rank."""

from typing import TypeVar

_Function = TypeVar("_Function")


def record(fn: _Function, error_handler: object = None) -> _Function:
    """The launcher shows the traceback of a rank that fails anyway, so this returns the function itself."""
    return fn
