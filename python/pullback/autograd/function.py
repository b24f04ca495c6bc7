"""Functions with derivative rules of their own."""

import contextlib
import copy
import functools
import inspect
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from .. import _C
from .grad_mode import no_grad


class _Transforms(threading.local):
    internal = False


_transforms = _Transforms()


@contextlib.contextmanager
def _internal_transform() -> Iterator[None]:
    """Marks a transform that Pullback applies by itself. A `Function` without `setup_context` must work within it."""
    before, _transforms.internal = _transforms.internal, True
    try:
        yield
    finally:
        _transforms.internal = before


def _tensors_in(values: Sequence[Any]) -> list[Any]:
    """The values with None in place of each that is no tensor."""
    return [value if isinstance(value, _C.TensorBase) else None for value in values]


def _merged(tensors: Sequence[Any], values: Sequence[Any]) -> tuple[Any, ...]:
    return tuple(value if tensor is None else tensor for tensor, value in zip(tensors, values, strict=True))


def _checked(values: Any, source: str) -> tuple[Any, ...]:
    values = values if isinstance(values, tuple) else (values,)
    for i, value in enumerate(values):
        if value is not None and not isinstance(value, _C.TensorBase):
            raise TypeError(f"{source}: expected a Tensor or None at position {i}, but got {type(value).__name__}")
    return values


# The lists of tensors that `forward` declares, in the order in which the extension reads them.
_FOR_BACKWARD, _FOR_FORWARD, _DIRTY, _NON_DIFFERENTIABLE = range(4)


class _Run:
    """The state that a context shows during one call of `backward` or `jvp`.

    Each call has its own, because passes through one node may nest, or run on several threads.
    """

    __slots__ = ("has_read_needs", "needs", "unpack")

    def __init__(self, needs: Any, unpack: Callable[[], Sequence[Any]] | None) -> None:
        self.needs, self.unpack, self.has_read_needs = needs, unpack, False


class FunctionCtx:
    """Carries values from a function's forward pass to its derivative rules. It takes any attribute."""

    _materialize_grads = True
    _may_narrow = False

    def __init__(self, function: type["Function"], inputs: Sequence[Any]) -> None:
        self._function = function
        self._is_tensor = [tensor is not None for tensor in inputs]
        self._declared: list[Sequence[Any]] = [(), (), (), ()]
        self._required = tuple(tensor is not None and tensor.requires_grad for tensor in inputs)
        self._forward_run = _Run(self._required, None)
        self._runs: dict[int, _Run] = {}  # The innermost on each thread.

    def _current_run(self) -> _Run:
        return self._runs.get(threading.get_ident(), self._forward_run)

    @property
    def needs_input_grad(self) -> Any:
        """For each input, whether it requires a gradient.

        In `backward` it is true only for the inputs whose gradients the running pass wants. But if `forward` or
        `setup_context` has read this or any `requires_grad`, it may have chosen what to save by those flags, and
        `backward` then sees the same flags.
        """
        run = self._current_run()
        run.has_read_needs = True
        return run.needs

    @needs_input_grad.setter
    def needs_input_grad(self, flags: Any) -> None:
        self._current_run().needs = flags

    def _fill(self, rule: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        """Calls `forward` or `setup_context` with this context."""
        reads = _C._requires_grad_reads()
        result = rule(self, *args, **kwargs)
        self._may_narrow = not self._forward_run.has_read_needs and _C._requires_grad_reads() == reads
        return result

    def save_for_backward(self, *tensors: Any) -> None:
        self._declared[_FOR_BACKWARD] = _checked(tensors, "save_for_backward")

    def save_for_forward(self, *tensors: Any) -> None:
        self._declared[_FOR_FORWARD] = _checked(tensors, "save_for_forward")

    def mark_dirty(self, *tensors: Any) -> None:
        """Declares that `forward` wrote to these inputs, which it must also return."""
        self._declared[_DIRTY] = _checked(tensors, "mark_dirty")

    def mark_non_differentiable(self, *tensors: Any) -> None:
        self._declared[_NON_DIFFERENTIABLE] = _checked(tensors, "mark_non_differentiable")

    def set_materialize_grads(self, value: bool) -> None:
        """Whether a gradient that nothing supplied arrives as zeros, or as None."""
        self._materialize_grads = bool(value)

    @property
    def saved_tensors(self) -> tuple[Any, ...]:
        run = self._current_run()
        if run.unpack is None:
            raise RuntimeError("saved_tensors can be read only inside backward and jvp")
        saved = tuple(run.unpack())
        run.unpack = lambda: saved
        return saved

    def _take_declarations(self) -> list[Sequence[Any]]:
        declared, self._declared = self._declared, [(), (), (), ()]
        return declared

    def _call_rule(self, rule: Callable[..., Any], incoming: tuple[Any, ...], run: _Run, name: str) -> Any:
        thread = threading.get_ident()
        outer, self._runs[thread] = self._current_run(), run
        try:
            return _checked(rule(self, *incoming), f"{self._function.__name__}.{name}")
        finally:
            self._runs[thread] = outer

    def _run_backward(self, grads: tuple[Any, ...], unpack: Callable[[], Any], wanted: tuple[bool, ...]) -> Any:
        """Returns the gradients, and whether `backward` has seen which of them are `wanted`, and so may have skipped
        others.
        """
        function = self._function
        run = _Run(wanted if self._may_narrow else tuple(map(max, self._required, wanted)), unpack)
        made = self._call_rule(_backward_of(function), grads, run, "backward")
        for i, (grad, is_tensor) in enumerate(zip(made, self._is_tensor, strict=False)):
            if grad is not None and not is_tensor:
                raise RuntimeError(
                    f"function {function.__name__}Backward returned a gradient different than None at position "
                    f"{i + 1}, but the corresponding forward input was not a Tensor"
                )
        return made, self._may_narrow and run.has_read_needs

    def _run_jvp(self, tangents: tuple[Any, ...], saved: tuple[Any, ...]) -> Any:
        return self._call_rule(self._function.jvp, tangents, _Run(self._required, lambda: saved), "jvp")


def _backward_of(function: type["Function"]) -> Callable[..., Any]:
    if function.vjp is Function.vjp:
        return function.backward
    if function.backward not in (Function.backward, function.vjp):
        raise RuntimeError(f"{function.__name__} implements both 'backward' and 'vjp', which name one rule; keep one")
    return function.vjp


class _VmapInfo(NamedTuple):
    batch_size: int
    randomness: str


class _Application:
    """One call of a function. The engine sees only its tensors; this keeps the other arguments and results."""

    def __init__(self, function: type["Function"], args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.function = function
        self.kwargs = kwargs
        self.name = function.__name__
        self.args = args
        self.ctx: FunctionCtx | None = None

    def keep_result(self, result: Any) -> list[Any]:
        self.returns_tuple = isinstance(result, tuple)
        self.results = result if self.returns_tuple else (result,)
        return _tensors_in(self.results)

    def result_with(self, tensors: Sequence[Any]) -> Any:
        results = _merged(tensors, self.results)
        return results if self.returns_tuple else results[0]

    def forward(self, inputs: tuple[Any, ...]) -> list[Any]:
        args = _merged(inputs, self.args)
        if self.function._has_setup:
            return self.keep_result(self.function.forward(*args))
        self.ctx = FunctionCtx(self.function, inputs)
        outputs = self.keep_result(self.ctx._fill(self.function.forward, *args, **self.kwargs))
        self.seen = (*inputs, *outputs)
        return outputs

    def context(self, inputs: tuple[Any, ...], outputs: tuple[Any, ...]) -> FunctionCtx:
        if self.ctx is not None:
            return self.context_for_level(self.ctx, (*inputs, *outputs)) if _transforms.internal else self.ctx
        ctx = FunctionCtx(self.function, inputs)
        ctx._fill(self.function.setup_context, _merged(inputs, self.args), self.result_with(outputs))
        return ctx

    def context_for_level(self, ctx: FunctionCtx, tensors: tuple[Any, ...]) -> FunctionCtx:
        """A copy of the context that `forward` filled, whose tensors are those of one level of nested transforms."""
        own = {id(seen): tensor for seen, tensor in zip(self.seen, tensors, strict=True)}
        level_ctx = copy.copy(ctx)
        level_ctx._declared = [[own.get(id(tensor), tensor) for tensor in named] for named in ctx._declared]
        return level_ctx

    def vmap(self, inputs: tuple[Any, ...], batched: tuple[bool, ...], size: int, randomness: Any) -> Any:
        has_rule = self.function.vmap is not Function.vmap
        if self.function.generate_vmap_rule and has_rule:
            raise RuntimeError(f"{self.name} has both a vmap method and generate_vmap_rule = True; choose one")
        if self.function.generate_vmap_rule or (_transforms.internal and not has_rule):
            return None
        in_dims = tuple(0 if flag else None for flag in batched)
        result, out_dims = self.function.vmap(_VmapInfo(size, randomness.name), in_dims, *_merged(inputs, self.args))
        tensors = self.keep_result(result)
        dims = out_dims if isinstance(out_dims, tuple | list) else [out_dims] * len(tensors)
        if len(dims) != len(tensors):
            raise RuntimeError(f"{self.name}.vmap returned {len(dims)} out_dims for {len(tensors)} outputs")
        moved = [t.movedim(dim, 0) if dim and t is not None else t for t, dim in zip(tensors, dims, strict=True)]
        return moved, [dim is not None for dim in dims]


class Function:
    """Subclass it, define the static methods `forward` and `backward`, and call `apply`.

    Either `forward` takes a context first, or `setup_context` fills one afterwards. Only the second style works inside
    the transforms of `func`.
    """

    generate_vmap_rule = False
    _has_setup = False

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._has_setup = cls.setup_context is not Function.setup_context

    @staticmethod
    def forward(*args: Any, **kwargs: Any) -> Any:
        raise NotImplementedError("You must implement the forward function for custom autograd.Function")

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> Any:
        raise NotImplementedError("setup_context is not implemented")

    @staticmethod
    def backward(*args: Any, **kwargs: Any) -> Any:
        """`(ctx, *grad_outputs)`: returns a gradient or None for each input. `vjp` is another name for it."""
        raise NotImplementedError("You must implement the backward method of a custom Function to differentiate it")

    vjp = backward

    @staticmethod
    def jvp(*args: Any, **kwargs: Any) -> Any:
        """`(ctx, *input_tangents)`: returns a tangent for each output."""
        raise NotImplementedError("You must implement the jvp method of a custom Function to use it in forward mode")

    @staticmethod
    def vmap(*args: Any, **kwargs: Any) -> Any:
        """`(info, in_dims, *inputs)`: returns `(outputs, out_dims)` for a whole batch."""
        raise RuntimeError(
            "To use a custom Function with vmap, define its vmap method or set generate_vmap_rule = True"
        )

    @classmethod
    def apply(cls, *args: Any, **kwargs: Any) -> Any:
        if cls._has_setup:
            bound = _signature_of(cls.forward).bind(*args, **kwargs)
            bound.apply_defaults()
            args, kwargs = bound.args, bound.kwargs
        elif _C._are_functorch_transforms_active() and not _transforms.internal:
            raise RuntimeError(f"To be used inside the transforms of func, {cls.__name__} must define setup_context")
        if kwargs and (cls._has_setup or any(isinstance(value, _C.TensorBase) for value in kwargs.values())):
            raise TypeError(f"{cls.__name__}.apply() cannot pass on the keyword arguments {list(kwargs)}")
        application = _Application(cls, args, kwargs)
        return application.result_with(_C._apply_function(application, _tensors_in(args)))


_signature_of = functools.lru_cache(maxsize=1024)(inspect.signature)


class _RefuseSecondDerivative(Function):
    generate_vmap_rule = True

    @staticmethod
    def forward(count: int, *values: Any) -> Any:
        return values[:count]

    @staticmethod
    def setup_context(ctx: Any, inputs: Any, output: Any) -> None:
        pass

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> Any:
        raise RuntimeError("trying to differentiate twice a function that was marked with @once_differentiable")


def once_differentiable(fn: Callable[..., Any]) -> Callable[..., Any]:
    """Marks a `backward` that autograd cannot follow. Differentiating its results is an error, never a silent zero."""

    @functools.wraps(fn)
    def guarded(ctx: FunctionCtx, *grads: Any) -> Any:
        with no_grad():
            result = fn(ctx, *grads)
        if not _C.is_grad_enabled():
            return result
        results = result if isinstance(result, tuple) else (result,)
        return _RefuseSecondDerivative.apply(len(results), *results, *grads, *ctx.saved_tensors)

    return guarded
