"""The `__torch_function__` protocol: how subclasses, other classes and modes take over calls of the API."""

import collections
import contextlib
import functools
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self, TypeVar, cast

from . import _C

_F = TypeVar("_F", bound=Callable[..., Any])


class _Modes(threading.local):
    def __init__(self) -> None:
        self.stack: list[TorchFunctionMode] = []


_modes = _Modes()


def _push_mode(mode: "TorchFunctionMode") -> None:
    _modes.stack.append(mode)
    _C._exchange_function_mode(True)


def _pop_mode() -> "TorchFunctionMode":
    mode = _modes.stack.pop()
    _C._exchange_function_mode(bool(_modes.stack))
    return mode


class TorchFunctionMode:
    """Within `with`, sees every call of the API on this thread. Calls that it makes go to the mode outside it."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __torch_function__")

    def __enter__(self) -> Self:
        _push_mode(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _pop_mode()


@contextlib.contextmanager
def _without_subclass_overrides() -> Iterator[None]:
    before = _C._exchange_function_subclasses(False)
    try:
        yield
    finally:
        _C._exchange_function_subclasses(before)


@contextlib.contextmanager
def _without_overrides() -> Iterator[None]:
    before = _C._exchange_function_mode(False)
    try:
        with _without_subclass_overrides():
            yield
    finally:
        _C._exchange_function_mode(before)


def _disabled_torch_function(func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
    """As a class's `__torch_function__`, makes its instances act as plain tensors."""
    with _without_subclass_overrides():
        return func(*args, **(kwargs or {}))


def _in_order_of_precedence(values: Iterable[Any], overrides: Callable[[Any], bool]) -> list[Any]:
    """The arguments to ask, one for each class that overrides: from left to right, but subclasses before their bases.

    Lists and tuples among the arguments are searched too.
    """
    found: list[Any] = []
    for value in values:
        for item in value if isinstance(value, list | tuple) else (value,):
            if overrides(item) and all(type(item) is not type(other) for other in found):
                bases = (i for i, other in enumerate(found) if isinstance(item, type(other)))
                found.insert(next(bases, len(found)), item)
    return found


def _ask_in_turn(protocol: str, values: list[Any], func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    types = tuple(type(value) for value in values)
    for value in values:
        result = getattr(value, protocol)(func, types, args, kwargs)
        if result is not NotImplemented:
            return result
    raise TypeError(f"no implementation found for '{func.__name__}' on types that implement {protocol}: {list(types)}")


def has_torch_function(relevant_args: Iterable[Any]) -> bool:
    """Whether a call with these arguments must go through `handle_torch_function`."""
    return bool(_C._is_overridden(*relevant_args))


def has_torch_function_variadic(*relevant_args: Any) -> bool:
    """`has_torch_function` for separate arguments."""
    return has_torch_function(relevant_args)


has_torch_function_unary = has_torch_function_variadic


def handle_torch_function(public_api: Any, relevant_args: Iterable[Any], /, *args: Any, **kwargs: Any) -> Any:
    """Offers a call to the innermost mode, and then to each overriding argument."""
    values = _in_order_of_precedence(relevant_args, _C._overrides_functions)
    if _modes.stack:
        mode = _pop_mode()
        try:
            result = mode.__torch_function__(public_api, tuple(type(value) for value in values), args, kwargs)
        finally:
            _push_mode(mode)
        if result is not NotImplemented:
            return result
    return _ask_in_turn("__torch_function__", values, public_api, args, kwargs)


def is_tensor_like(inp: Any) -> bool:
    """Whether the value's class has `__torch_function__`."""
    return hasattr(type(inp), "__torch_function__")


def _call_overrides(func: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    return handle_torch_function(func, (*args, *kwargs.values()), *args, **kwargs)


def _overridable(function: _F) -> _F:
    """Lets `__torch_function__` take over calls of a Python function, as it can those of an op."""

    @functools.wraps(function)
    def public(*args: Any, **kwargs: Any) -> Any:
        if _C._is_overridden(*args, *kwargs.values()):
            return _call_overrides(public, args, kwargs)
        return function(*args, **kwargs)

    return cast(_F, public)


@functools.cache
def _result_type(op: str, fields: str) -> Any:
    def reduce(self: tuple[Any, ...]) -> tuple[Any, ...]:
        return _named_result, (op, fields, tuple(self))

    def describe(self: Any) -> str:
        lines = ",\n".join(f"{name}={value!r}" for name, value in self._asdict().items())
        return f"torch.return_types.{op}(\n{lines})"

    def new(cls: type, *values: Any) -> Any:
        """PyTorch's classes take one sequence, and a named tuple its separate items."""
        return tuple.__new__(cls, values[0] if len(values) == 1 else values)

    members = {"__slots__": (), "__new__": new, "__reduce__": reduce, "__repr__": describe}
    return type(op, (collections.namedtuple(op, fields),), members)


def _named_result(op: str, fields: str, values: tuple[Any, ...]) -> Any:
    return _result_type(op.lstrip("_"), fields)(values)


_C._register_disabled_torch_function(_disabled_torch_function)
_C._disabled_torch_function_impl = _disabled_torch_function
_C.DisableTorchFunctionSubclass = _without_subclass_overrides
_C._len_torch_function_stack = lambda: len(_modes.stack)
_C._is_torch_function_mode_enabled = lambda: bool(_modes.stack)
_C.DisableTorchFunction = _without_overrides
