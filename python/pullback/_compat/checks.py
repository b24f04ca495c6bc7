"""Small functions of PyTorch's that other libraries call: two assertions, and queries about storages and devices."""

import importlib
from collections.abc import Callable
from types import ModuleType
from typing import Any

from .. import _dtypes
from ..storage import UntypedStorage


def _assert(condition: Any, message: str) -> None:
    if not condition:
        raise AssertionError(message)


def _check(cond: Any, message: Callable[[], str] | None = None) -> None:
    if not cond:
        raise RuntimeError(message() if message else "Expected cond to be True, but got False")


def is_storage(obj: Any) -> bool:
    """Whether this is a storage, typed or not."""
    return isinstance(obj, UntypedStorage)


def get_device_module(device: Any = None) -> ModuleType:
    """The module that answers questions about a kind of device, such as `pullback.cpu`."""
    return importlib.import_module(f"pullback.{_dtypes.device(device or 'cpu').type}")
