"""Makes modules recompute their activations. A module is changed in place, so its names and state stay as they are."""

import enum
import functools
from collections.abc import Callable
from typing import Any

from ....nn import Module
from ....utils.checkpoint import checkpoint


class CheckpointImpl(enum.Enum):
    REENTRANT = enum.auto()
    NO_REENTRANT = enum.auto()


def _run_checkpointed(
    checkpoint_fn: Callable[..., Any],
    options: dict[str, Any],
    forward: Callable[..., Any],
    /,
    *args: Any,
    **kwargs: Any,
) -> Any:
    """Keyword arguments go by position, so that the re-entrant form sees the tensors among them as inputs."""
    count, names = len(args), list(kwargs)

    def run(*values: Any) -> Any:
        return forward(*values[:count], **dict(zip(names, values[count:], strict=True)))

    return checkpoint_fn(run, *args, *kwargs.values(), **options)


def checkpoint_wrapper(
    module: Module,
    checkpoint_impl: CheckpointImpl = CheckpointImpl.NO_REENTRANT,
    checkpoint_fn: Callable[..., Any] | None = None,
    **options: Any,
) -> Module:
    if checkpoint_fn is None:
        options["use_reentrant"] = checkpoint_impl is CheckpointImpl.REENTRANT

    # Unlike a closure, a partial follows the module into a copy or a pickle.
    forward = functools.partial(_run_checkpointed, checkpoint_fn or checkpoint, options, module.forward)
    vars(forward)["__wrapped__"] = module.forward  # Where `inspect.signature` looks.
    vars(module)["forward"] = forward
    return module


def apply_activation_checkpointing(
    model: Module,
    checkpoint_wrapper_fn: Callable[[Module], Module] = checkpoint_wrapper,
    check_fn: Callable[[Module], bool] = lambda _: True,
) -> None:
    """Applies the wrapper to each descendant that `check_fn` accepts."""
    for name, child in list(model.named_children()):
        apply_activation_checkpointing(child, checkpoint_wrapper_fn, check_fn)
        if check_fn(child):
            setattr(model, name, checkpoint_wrapper_fn(child))
