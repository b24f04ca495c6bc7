"""Reporting the error of a rank."""

from typing import TypeVar

_Function = TypeVar("_Function")


class ChildFailedError(Exception):
    """A rank has failed, which has ended its job."""


def record(fn: _Function, error_handler: object = None) -> _Function:
    """The launcher shows the traceback of a rank that fails anyway, so this returns the function itself."""
    return fn
