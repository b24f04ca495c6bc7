"""Clearing gradients, for modules and optimizers alike."""

import weakref
from collections.abc import Iterable

from .._tensor import Tensor

# Maps the id of a sharded parameter to its unsharded tensors, which hold its gradient until that is reduced.
_unsharded: dict[int, weakref.WeakValueDictionary[int, Tensor]] = {}


def clear_together(parameter: Tensor, unsharded: Tensor) -> None:
    """Makes `clear_gradients` drop the gradient of `unsharded` whenever it clears that of the sharded `parameter`."""
    if id(parameter) not in _unsharded:
        weakref.finalize(parameter, _unsharded.pop, id(parameter))
    _unsharded.setdefault(id(parameter), weakref.WeakValueDictionary())[id(unsharded)] = unsharded


def clear_gradients(parameters: Iterable[Tensor], set_to_none: bool) -> None:
    """Drops each gradient, or else zeroes it in place and cuts off the history that `create_graph` gave it."""
    for parameter in parameters:
        if _unsharded and id(parameter) in _unsharded:
            for unsharded in _unsharded[id(parameter)].values():
                unsharded.grad = None
        if set_to_none:
            parameter.grad = None
        elif (grad := parameter.grad) is not None:
            if grad.requires_grad:
                grad = parameter.grad = grad.detach()
            grad.zero_()
