"""The table that the families fill."""

from collections.abc import Callable
from typing import Any, TypeVar

_Function = TypeVar("_Function", bound=Callable[..., Any])

TRANSLATIONS: dict[str, Callable[..., Any]] = {}


def translates(*ops: str) -> Callable[[_Function], _Function]:
    def enter(function: _Function) -> _Function:
        TRANSLATIONS.update(dict.fromkeys(ops, function))
        return function

    return enter
