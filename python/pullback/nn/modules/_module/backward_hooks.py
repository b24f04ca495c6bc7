"""Runs a module's backward hooks where gradients cross into and out of one of its calls."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

from ...._C import is_grad_enabled
from ...._tensor import Tensor
from ....autograd import Function

_Gradients = tuple[Tensor | None, ...]
_Rewrite = Callable[[_Gradients], _Gradients]


class ModuleBoundary(Function):
    """The identity. It gathers its tensors' gradients in one node, and passes them through a function."""

    generate_vmap_rule = True

    @staticmethod
    def forward(rewrite: _Rewrite, *tensors: Tensor) -> tuple[Tensor, ...]:
        return tensors

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        ctx.rewrite = inputs[0]
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> _Gradients:
        return None, *ctx.rewrite(grads)


class Boundary:
    """Serves one call. Hooks get an entry for each argument or output, which is None where there is no gradient."""

    def __init__(
        self, module: object, pre_hooks: Sequence[Callable[..., Any]], hooks: Sequence[Callable[..., Any]]
    ) -> None:
        self._module, self._pre_hooks, self._hooks = module, pre_hooks, hooks
        self._argument_count = 0
        self._arguments_need_grad = False
        self._grad_output: _Gradients | None = None

    def enter(self, args: tuple[Any, ...]) -> tuple[Any, ...]:
        self._argument_count = len(args)
        self._arguments_need_grad = bool(_differentiable_positions(args))
        return _intercepted(args, self._at_arguments)

    def leave(self, output: Any) -> Any:
        if isinstance(output, Tensor):
            return _intercepted((output,), self._at_outputs)[0]
        if not isinstance(output, tuple):
            warnings.warn(
                f"backward hooks need a tensor or a tuple as the module's output, got {type(output).__name__}",
                stacklevel=4,
            )
            return output
        values = _intercepted(output, self._at_outputs)
        return type(output)(*values) if hasattr(output, "_fields") else type(output)(values)

    def _at_outputs(self, grads: _Gradients) -> _Gradients:
        for hook in self._pre_hooks:
            grads = _replaced(grads, hook(self._module, grads))
        self._grad_output = grads
        if not self._arguments_need_grad:
            # No node stands at the arguments, so this is the hooks' only chance to run.
            self._at_arguments((None,) * self._argument_count)
        return grads

    def _at_arguments(self, grads: _Gradients) -> _Gradients:
        grad_output, self._grad_output = self._grad_output, None
        # A second derivative can reach the arguments without having crossed the outputs.
        if grad_output is not None:
            for hook in self._hooks:
                grads = _replaced(grads, hook(self._module, grads, grad_output))
        return grads


def _differentiable_positions(values: tuple[Any, ...]) -> list[int]:
    return [i for i, value in enumerate(values) if isinstance(value, Tensor) and value.requires_grad]


def _intercepted(values: tuple[Any, ...], rewrite: _Rewrite) -> tuple[Any, ...]:
    """`values` again, such that their gradients pass through `rewrite` together."""
    positions = _differentiable_positions(values)
    if not positions or not is_grad_enabled():
        return values
    blank = (None,) * len(values)

    def rewrite_some(grads: _Gradients) -> _Gradients:
        rewritten = rewrite(_scattered(blank, positions, grads))
        return tuple(rewritten[i] for i in positions)

    return _scattered(values, positions, ModuleBoundary.apply(rewrite_some, *(values[i] for i in positions)))


def _scattered(values: tuple[Any, ...], positions: list[int], replacements: Sequence[Any]) -> tuple[Any, ...]:
    replaced = dict(zip(positions, replacements, strict=True))
    return tuple(replaced.get(i, value) for i, value in enumerate(values))


def _replaced(grads: _Gradients, result: Sequence[Tensor | None] | None) -> _Gradients:
    if result is None:
        return grads
    if len(result) != len(grads):
        raise RuntimeError(f"a module's backward hook returned {len(result)} gradients, but was given {len(grads)}")
    return tuple(result)
