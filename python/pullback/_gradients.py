"""Clearing gradients, for modules and optimizers alike."""

import weakref
from collections.abc import Iterable

from ._tensor import Tensor

# By the id of a sharded parameter: the gathered tensors that hold its gradient while reduction is put off.
_stand_ins: dict[int, weakref.WeakValueDictionary[int, Tensor]] = {}


def clear_together(parameter: Tensor, stand_in: Tensor) -> None:
    """Makes `clear_gradients` drop the gradient of `stand_in` with that of `parameter`."""
    if id(parameter) not in _stand_ins:
        weakref.finalize(parameter, _stand_ins.pop, id(parameter))
    _stand_ins.setdefault(id(parameter), weakref.WeakValueDictionary())[id(stand_in)] = stand_in


def clear_gradients(parameters: Iterable[Tensor], set_to_none: bool) -> None:
    """Drops each gradient, or else zeroes it in place and cuts off the history that `create_graph` gave it."""
    for parameter in parameters:
        if _stand_ins and id(parameter) in _stand_ins:
            for stand_in in _stand_ins[id(parameter)].values():
                stand_in.grad = None
        if set_to_none:
            parameter.grad = None
        elif (grad := parameter.grad) is not None:
            if grad.requires_grad:
                grad = parameter.grad = grad.detach()
            grad.zero_()
