"""Small functions of PyTorch's that other libraries call: assertions, and queries about storages and devices."""

import functools
import importlib
from collections.abc import Callable
from types import ModuleType
from typing import Any

from .. import _dtypes
from ..compiler import is_exporting
from ..storage import UntypedStorage


def _assert(condition: Any, message: str) -> None:
    if not condition:
        raise AssertionError(message)


def _check_with(error_type: type[Exception], cond: Any, message: Callable[[], str] | None = None) -> None:
    if not cond:
        raise error_type(message() if message else "Expected cond to be True, but got False")


_check = functools.partial(_check_with, RuntimeError)
_check_index = functools.partial(_check_with, IndexError)
_check_type = functools.partial(_check_with, TypeError)
_check_value = functools.partial(_check_with, ValueError)


def _check_is_size(i: int, message: Callable[[], str] | None = None, *, max: int | None = None) -> None:
    _check(i >= 0 and (max is None or i <= max), message)


def _check_tensor_all_with(error_type: type[Exception], cond: Any, message: Callable[[], str] | None = None) -> None:
    """A tensor that has no values, as under `export`, passes."""
    if not cond.is_meta and not is_exporting():
        _check_with(error_type, cond.all(), message)


_check_tensor_all = functools.partial(_check_tensor_all_with, RuntimeError)


def _assert_async(input: Any, assert_msg: str = "Assertion failed") -> None:
    _check(input.numel() == 1, lambda: f"_assert_async: expected one element, got the shape {list(input.shape)}")
    _check_tensor_all(input, lambda: assert_msg)


def is_storage(obj: Any) -> bool:
    """Whether this is a storage, typed or not."""
    return isinstance(obj, UntypedStorage)


def get_device_module(device: Any = None) -> ModuleType:
    """The module that answers questions about a kind of device, such as `pullback.cpu`."""
    return importlib.import_module(f"pullback.{_dtypes.device(device or 'cpu').type}")
