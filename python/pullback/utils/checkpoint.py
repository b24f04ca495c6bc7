"""Activation checkpointing: a region saves only its inputs, and runs again during the backward pass."""

import contextlib
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from .. import _C, _pickled_names, amp, autograd, random
from .._parameters import substitutes as _substitutes
from .._tensor import Tensor
from ._selective_checkpoint import CheckpointPolicy, SelectiveCheckpointContext, create_selective_checkpoint_contexts

__all__ = [
    "CheckpointError",
    "CheckpointFunction",
    "CheckpointPolicy",
    "SelectiveCheckpointContext",
    "checkpoint",
    "checkpoint_sequential",
    "create_selective_checkpoint_contexts",
    "get_device_states",
    "set_checkpoint_early_stop",
    "set_device_states",
]

CheckpointError = _C.CheckpointError

_Contexts = Callable[[], tuple[contextlib.AbstractContextManager[Any], contextlib.AbstractContextManager[Any]]]


def _with_tensors(args: Sequence[Any], positions: Sequence[int], tensors: Sequence[Tensor]) -> list[Any]:
    filled = list(args)
    for position, tensor in zip(positions, tensors, strict=True):
        filled[position] = tensor
    return filled


def _split_tensors(args: Sequence[Any]) -> tuple[list[Any], list[int], list[Tensor]]:
    positions = [i for i, arg in enumerate(args) if isinstance(arg, Tensor)]
    return [None if i in positions else arg for i, arg in enumerate(args)], positions, [args[i] for i in positions]


class CheckpointFunction(autograd.Function):
    """The re-entrant form: it records nothing at first, and runs a backward pass of its own over the second run."""

    @staticmethod
    def forward(ctx: Any, function: Callable[..., Any], preserve_rng_state: bool, *args: Any) -> Any:
        ctx.function, ctx.substitutes = function, _substitutes.in_force()
        ctx.autocast = amp.autocast("cpu", enabled=amp.is_autocast_enabled("cpu"))
        ctx.random_state = random.get_rng_state() if preserve_rng_state else None
        ctx.others, ctx.positions, tensors = _split_tensors(args)
        ctx.save_for_backward(*tensors)
        ctx.journal = _C._Journal(bool(preserve_rng_state))
        return ctx.journal.record(tensors, lambda: function(*args))

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        if _C._pass_has_targets():
            raise RuntimeError(
                "checkpoint with use_reentrant=True is incompatible with .grad() and with `inputs` in .backward(); "
                "pass use_reentrant=False"
            )
        inputs = [tensor.detach().requires_grad_(tensor.requires_grad) for tensor in ctx.saved_tensors]
        args = _with_tensors(ctx.others, ctx.positions, inputs)

        def run_again() -> tuple[Any, ...]:
            with autograd.enable_grad(), ctx.autocast, _substitutes.applied(ctx.substitutes):
                result = ctx.function(*args)
            return result if isinstance(result, tuple) else (result,)

        with random.fork_rng(enabled=ctx.random_state is not None):
            if ctx.random_state is not None:
                random.set_rng_state(ctx.random_state)
            outputs = ctx.journal.replay(run_again)
        pairs = [
            (out, g) for out, g in zip(outputs, grads, strict=True) if isinstance(out, Tensor) and out.requires_grad
        ]
        if not pairs:
            raise RuntimeError("checkpoint: none of the outputs requires grad, so the checkpoint is not needed")
        autograd.backward([out for out, _ in pairs], [g for _, g in pairs])
        return None, None, *(arg.grad if isinstance(arg, Tensor) else None for arg in args)


def checkpoint(
    function: Callable[..., Any],
    *args: Any,
    use_reentrant: bool | None = None,
    preserve_rng_state: bool = True,
    context_fn: _Contexts | None = None,
    determinism_check: str = "default",
    debug: bool = False,
    early_stop: bool = True,
    **kwargs: Any,
) -> Any:
    """Returns `function(*args, **kwargs)` without keeping the tensors that it saves for backward.

    Unless `use_reentrant` is true, the graph is the usual one, so every feature of autograd works through it. The
    second run is checked against the first, and always runs to its end. `context_fn` gives one context manager
    for each of the two runs. A write in between to a tensor that the function has only read is an error, and
    so is giving it other values by rebinding a variable. Tensors that it updates, such as a batch norm's statistics,
    are updated once.
    """
    if use_reentrant and not _C._are_functorch_transforms_active():
        if kwargs or context_fn is not None:
            raise ValueError("checkpoint: keyword arguments and context_fn need use_reentrant=False")
        if _C.is_grad_enabled() and not any(isinstance(arg, Tensor) and arg.requires_grad for arg in args):
            warnings.warn("None of the inputs have requires_grad=True. Gradients will be None", stacklevel=2)
        return CheckpointFunction.apply(function, preserve_rng_state, *args)

    if determinism_check not in ("default", "none"):
        raise ValueError(f"determinism_check should be 'default' or 'none', but got {determinism_check!r}")
    first, later = context_fn() if context_fn is not None else (contextlib.nullcontext(), contextlib.nullcontext())
    others, positions, tensors = _split_tensors(args)
    result, is_replay, substitutes = None, False, _substitutes.in_force()

    def run(inputs: Sequence[Tensor]) -> None:
        nonlocal result
        with later if is_replay else first, _substitutes.applied(substitutes if is_replay else ()):
            returned = function(*_with_tensors(others, positions, inputs), **kwargs)
        if not is_replay:
            result = returned

    _C._checkpoint(run, tensors, preserve_rng_state, determinism_check == "default")
    # The graph holds `run`, which must not hold the graph's outputs.
    outputs, result, is_replay = result, None, True
    return outputs


def get_device_states(*args: Any) -> tuple[list[int], list[Tensor]]:
    """The accelerators that hold these tensors, and the states of their generators. There are none."""
    return [], []


def set_device_states(devices: Sequence[int], states: Sequence[Tensor], *, device_type: str | None = None) -> None:
    """Restores what `get_device_states` gave, which is nothing."""
    if devices or states:
        raise RuntimeError(f"set_device_states: got states for the devices {list(devices)}, but there is only the CPU")


@contextlib.contextmanager
def set_checkpoint_early_stop(enable: bool) -> Iterator[None]:
    """Changes nothing, because a second run always goes on to its end."""
    yield


def checkpoint_sequential(
    functions: Any, segments: int, input: Any, use_reentrant: bool | None = None, **options: Any
) -> Any:
    """Runs a sequence of functions, with a checkpoint around each of its `segments` parts but the last."""
    steps = list(functions)
    if not 0 < segments <= len(steps):
        raise ValueError(f"checkpoint_sequential: cannot cut {len(steps)} functions into {segments} segments")
    length = len(steps) // segments

    def run(part: Sequence[Callable[[Any], Any]], value: Any) -> Any:
        for step in part:
            value = step(value)
        return value

    last = length * (segments - 1)
    for start in range(0, last, length):
        input = checkpoint(run, steps[start : start + length], input, use_reentrant=use_reentrant, **options)
    return run(steps[last:], input)


_pickled_names.publish(__name__, CheckpointError)
_pickled_names.publish_exports(__name__)
