"""Ops that programs define in Python. Each is a plain function to the compiler, which runs it like any other code."""

import dataclasses
import functools
import inspect
import itertools
from collections.abc import Callable, Iterable
from types import SimpleNamespace
from typing import Any

from . import _C, _ops
from .autograd import Function
from .utils._pytree import TreeSpec, tree_flatten, tree_leaves, tree_unflatten


class CustomOpDef:
    """A function with a name under `ops`, and with a derivative only if one is registered."""

    def __init__(self, name: str, fn: Callable[..., Any], mutates_args: Iterable[str], device_types: Any) -> None:
        self._name = name
        self._signature = inspect.signature(fn)
        self._written = tuple(self._signature.parameters if mutates_args == "unknown" else mutates_args)
        if unknown := [each for each in self._written if each not in self._signature.parameters]:
            raise ValueError(f"custom_op: mutates_args names {unknown}, which are no parameters of {name}")
        self._kernel = fn if _serves_cpu(device_types) else None
        self._backward: Callable[..., Any] | None = None
        self._setup_context: Callable[..., None] | None = None
        self.default = self

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if self._kernel is None:
            raise NotImplementedError(f"{self._name} has no kernel for the CPU")
        bound = self._signature.bind(*args, **kwargs)
        bound.apply_defaults()
        leaves, input_spec = tree_flatten(bound.args)
        declared = tree_leaves([bound.arguments[name] for name in self._written])
        written = [each for each in declared if isinstance(each, _C.TensorBase)]
        call = _Call(self, self._kernel, bound.kwargs, input_spec, written)
        results = _OverLeaves.apply(call, *leaves)
        for tensor in written:
            if _C.is_grad_enabled() and tensor.grad_fn is not None:
                _Overwritten.apply(tensor, self._name)
        return tree_unflatten(results, call.output_spec)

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


@dataclasses.dataclass
class _Call:
    op: CustomOpDef
    kernel: Callable[..., Any]
    keyword_only: dict[str, Any]
    input_spec: TreeSpec
    written: list[Any]
    output_spec: TreeSpec = dataclasses.field(init=False)


class _OverLeaves(Function):
    """Takes and returns the leaves of a call's arguments and results, so that autograd sees the tensors in lists."""

    @staticmethod
    def forward(ctx: Any, call: _Call, *leaves: Any) -> Any:
        inputs = tree_unflatten(leaves, call.input_spec)
        output = call.kernel(*inputs, **call.keyword_only)
        written, call.written = call.written, []  # The context keeps the call, and must not keep these.
        for tensor in written:
            _C._increment_version(tensor)
        ctx._call = call
        _nest_needs(ctx)
        if call.op._setup_context is not None:
            extra = {"keyword_only_inputs": call.keyword_only} if call.keyword_only else {}
            call.op._setup_context(ctx=ctx, inputs=inputs, output=output, **extra)
        results, call.output_spec = tree_flatten(output)
        return tuple(results)

    @staticmethod
    def backward(ctx: Any, *leaves: Any) -> Any:
        call = ctx._call
        if call.op._backward is None:
            raise RuntimeError(f"{call.op._name} has no derivative: give it one with register_autograd")
        _nest_needs(ctx)
        grads = call.op._backward(ctx, *_as_tuple(tree_unflatten(leaves, call.output_spec)))
        flat: list[Any] = [None]
        # Arguments that have defaults may be left out, and one None serves a whole list.
        for spec, grad in itertools.zip_longest(call.input_spec.children_specs, _as_tuple(grads)):
            flat += [None] * spec.num_leaves if grad is None and spec is not None else tree_leaves(grad)
        return tuple(flat)


class _Overwritten(Function):
    """Ends the history of a computed tensor that an op has written to, because that history is of other values."""

    @staticmethod
    def forward(ctx: Any, tensor: Any, op: str) -> Any:
        ctx.op = op
        ctx.mark_dirty(tensor)
        return tensor

    @staticmethod
    def backward(ctx: Any, grad: Any) -> Any:
        raise RuntimeError(
            f"a gradient has reached a tensor that {ctx.op} modified in place, and that write has no derivative. "
            "Let the op return a new tensor, and give it one with register_autograd"
        )


def _nest_needs(ctx: Any) -> None:
    """Gives `needs_input_grad` the nesting of the op's arguments. It bypasses the property, which would note a read."""
    run = ctx._current_run()
    run.needs = tree_unflatten(run.needs[1:], ctx._call.input_spec)


def _as_tuple(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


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
    op = CustomOpDef(name, fn, mutates_args, device_types)
    setattr(vars(_ops).setdefault(namespace, SimpleNamespace()), own_name, op)
    return op


def register_fake(op: str | CustomOpDef, func: Any = None, /, **hints: Any) -> Any:
    """Changes nothing, because the function itself always runs."""
    return (lambda fn: fn) if func is None else func


def register_autograd(op: str | CustomOpDef, backward: Any, /, *, setup_context: Any = None) -> None:
    """Gives a custom op its backward function, and `setup_context` to save what that needs."""
    _find(op).register_autograd(backward, setup_context=setup_context)
