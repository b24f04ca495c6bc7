"""Ops that programs define in Python. Each is a plain function to the compiler, which runs it like any other code."""

import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from . import _ops
from .autograd import Function


class CustomOpDef:
    """A function with a name under `ops`, and with a derivative only if one is registered."""

    def __init__(self, name: str, kernel: Callable[..., Any] | None) -> None:
        self._name, self._kernel = name, kernel
        self._backward: Callable[..., Any] | None = None
        self._setup_context: Callable[..., None] | None = None
        self.default = self

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._kernel is None:
            raise NotImplementedError(f"{self._name} has no kernel for the CPU")
        return _Call.apply(*args, (self, kwargs))

    def register_kernel(self, device_types: Any, fn: Callable[..., Any] | None = None) -> Any:
        if fn is None:
            return functools.partial(self.register_kernel, device_types)
        self._kernel = fn if _serves_cpu(device_types) else self._kernel
        return fn

    def register_fake(self, fn: Callable[..., Any]) -> Callable[..., Any]:
        """Changes nothing, because the function itself always runs."""
        return fn

    def register_autograd(self, backward: Callable[..., Any], /, *, setup_context: Any = None) -> None:
        self._backward, self._setup_context = backward, setup_context


class _Call(Function):
    """The last argument is the op with its keyword arguments."""

    @staticmethod
    def forward(ctx: Any, *args: Any) -> Any:
        (op, keywords), inputs = args[-1], args[:-1]
        ctx._op, output = op, op._kernel(*inputs, **keywords)
        if op._setup_context is not None:
            extra = {"keyword_only_inputs": keywords} if keywords else {}
            op._setup_context(ctx=ctx, inputs=inputs, output=output, **extra)
        return output

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        if ctx._op._backward is None:
            raise RuntimeError(f"{ctx._op._name} has no derivative: give it one with register_autograd")
        results = ctx._op._backward(ctx, *grads)
        return (*results, None) if isinstance(results, tuple) else (results, None)


def _serves_cpu(device_types: Any) -> bool:
    return device_types is None or "cpu" in device_types


def _find(op: str | CustomOpDef) -> CustomOpDef:
    return functools.reduce(getattr, op.split("::"), _ops) if isinstance(op, str) else op  # type: ignore[return-value]


def custom_op(name: str, fn: Any = None, /, *, mutates_args: Any, device_types: Any = None, **hints: Any) -> Any:
    """Makes `fn` the op `ops.namespace.name`, for a `name` of "namespace::name"."""
    if fn is None:
        return functools.partial(custom_op, name, mutates_args=mutates_args, device_types=device_types)
    namespace, separator, own_name = name.partition("::")
    if not separator:
        raise ValueError(f'custom_op: expected a name like "namespace::name", got {name!r}')
    op = CustomOpDef(name, fn if _serves_cpu(device_types) else None)
    setattr(vars(_ops).setdefault(namespace, SimpleNamespace()), own_name, op)
    return op


def register_fake(op: str | CustomOpDef, func: Any = None, /, **hints: Any) -> Any:
    """Changes nothing, because the function itself always runs."""
    return (lambda fn: fn) if func is None else func


def register_autograd(op: str | CustomOpDef, backward: Any, /, *, setup_context: Any = None) -> None:
    """Gives a custom op its backward function, and `setup_context` to save what that needs."""
    _find(op).register_autograd(backward, setup_context=setup_context)
