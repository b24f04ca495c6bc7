"""Makes modules recompute their activations. A module is changed in place, so its names and state stay as they are."""

import enum
from collections.abc import Callable
from types import MethodType
from typing import Any

from ....nn import Module
from ....utils.checkpoint import checkpoint


class CheckpointImpl(enum.Enum):
    REENTRANT = enum.auto()
    NO_REENTRANT = enum.auto()


def checkpoint_wrapper(
    module: Module,
    checkpoint_impl: CheckpointImpl = CheckpointImpl.NO_REENTRANT,
    checkpoint_fn: Callable[..., Any] | None = None,
    **options: Any,
) -> Module:
    if checkpoint_fn is None:
        options["use_reentrant"] = checkpoint_impl is CheckpointImpl.REENTRANT

    def forward(self: Module, *args: Any, **kwargs: Any) -> Any:
        return (checkpoint_fn or checkpoint)(
            lambda *given: type(self).forward(self, *given, **kwargs), *args, **options
        )

    vars(module)["forward"] = MethodType(forward, module)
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
