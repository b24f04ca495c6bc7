"""Switches for the recording of gradients. Each is a context manager and a decorator, and acts on one thread."""

import copy
import functools
import inspect
from collections.abc import Callable, Generator
from typing import Any, Self, TypeVar, cast

from .. import _C

_F = TypeVar("_F", bound=Callable[..., Any])


class _Switch:
    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        """Lets a decorator be used without parentheses."""
        return cls()(args[0]) if args and callable(args[0]) else super().__new__(cls)

    def __enter__(self) -> None:
        raise NotImplementedError

    def __exit__(self, *exception: object) -> None:
        raise NotImplementedError

    def __call__(self, function: _F) -> _F:
        def within(call: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
            with copy.copy(self):
                return call(*args, **kwargs)

        def generate(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
            """The mode holds while the generator runs, and not while it is suspended."""
            steps = function(*args, **kwargs)
            resume, value = steps.send, None
            while True:
                try:
                    item = within(resume, value)
                except StopIteration as stop:
                    return stop.value
                try:
                    resume, value = steps.send, (yield item)
                except GeneratorExit:
                    within(steps.close)
                    raise
                except BaseException as error:  # noqa: BLE001 (it is raised again inside the generator)
                    resume, value = steps.throw, error

        def call(*args: Any, **kwargs: Any) -> Any:
            return within(function, *args, **kwargs)

        return cast(_F, functools.wraps(function)(generate if inspect.isgeneratorfunction(function) else call))


class _GradSwitch(_Switch):
    _mode: bool
    _earlier: tuple[bool, ...] = ()

    def __enter__(self) -> None:
        self._earlier = (_C._exchange_grad_enabled(self._mode), *self._earlier)

    def __exit__(self, *exception: object) -> None:
        _C._exchange_grad_enabled(self._earlier[0])
        self._earlier = self._earlier[1:]


class no_grad(_GradSwitch):
    """Ops are not recorded. Forward-mode tangents still flow."""

    _mode = False


class enable_grad(_GradSwitch):
    """Ops are recorded, also within `no_grad`."""

    _mode = True


class set_grad_enabled(_Switch):
    """Sets the mode at once, so it also works as a plain call."""

    def __init__(self, mode: bool) -> None:
        self.mode = bool(mode)
        self.prev = _C._exchange_grad_enabled(self.mode)

    def __enter__(self) -> None:
        _C._exchange_grad_enabled(self.mode)

    def __exit__(self, *exception: object) -> None:
        _C._exchange_grad_enabled(self.prev)

    def __call__(self, function: _F) -> _F:
        _C._exchange_grad_enabled(self.prev)
        return (enable_grad() if self.mode else no_grad())(function)


class inference_mode(_Switch):
    """Like `no_grad`, and tensors made within it can never be saved for backward or changed outside it."""

    def __init__(self, mode: bool = True) -> None:
        self.mode = bool(mode)

    def __enter__(self) -> None:
        self._earlier = _C._exchange_grad_enabled(not self.mode), _C._exchange_inference_mode(self.mode)

    def __exit__(self, *exception: object) -> None:
        _C._exchange_grad_enabled(self._earlier[0])
        _C._exchange_inference_mode(self._earlier[1])


class set_multithreading_enabled(_Switch):
    """Changes nothing, because a backward pass always runs on the calling thread."""

    def __init__(self, mode: bool) -> None:
        self.mode = mode

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        pass
