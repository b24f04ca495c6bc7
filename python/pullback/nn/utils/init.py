"""Making a module without initialising it."""

from collections.abc import Callable
from typing import Any, TypeVar

from ..modules.module import Module

_M = TypeVar("_M", bound=Module)


def skip_init(module_cls: Callable[..., _M], *args: Any, device: Any = "cpu", **kwargs: Any) -> _M:
    """Makes a module whose tensors hold arbitrary values. The class's constructor must take a `device`."""
    return module_cls(*args, device="meta", **kwargs).to_empty(device=device)
