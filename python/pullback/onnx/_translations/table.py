"""The table that the families fill."""

from collections.abc import Callable
from typing import Any, TypeVar

from ...export._listing import Call

_Function = TypeVar("_Function", bound=Callable[..., Any])

TRANSLATIONS: dict[str, Callable[..., Any]] = {}
_CONDITIONS: dict[str, Callable[[Call], bool]] = {}


def is_translated(call: Call) -> bool:
    return call.op in TRANSLATIONS and (call.op not in _CONDITIONS or _CONDITIONS[call.op](call))


def translates(*ops: str, only: Callable[[Call], bool] | None = None) -> Callable[[_Function], _Function]:
    """A fused op is decomposed instead if one of its calls fails `only`."""
    if only:
        _CONDITIONS.update(dict.fromkeys(ops, only))

    def enter(function: _Function) -> _Function:
        TRANSLATIONS.update(dict.fromkeys(ops, function))
        return function

    return enter
