"""The bases of the built-in optimizers that count their steps."""

from collections.abc import Iterator
from typing import Any

from .._C import ops as _ops
from .._C import promote_types
from .._dtypes import float32
from .._tensor import Tensor
from .optimizer import _NUMBERS, Optimizer


def number(value: float) -> Tensor:
    """State that is one number, such as the count of steps. It is float32 whatever the weight's dtype."""
    return _ops.full((), value, dtype=float32, device="cpu")


def moment(weight: Tensor, value: float = 0) -> Tensor:
    """State of the weight's shape. It is at least float32, because a running average in 16 bits stops changing.

    Each part of a complex weight is a weight of its own, so both parts of its state start at `value`.
    """
    start = complex(value, value) if weight.is_complex() else value
    return _ops.full_like(weight, start, dtype=promote_types(weight.dtype, float32))


def real_parts(tensor: Tensor) -> Tensor:
    """A complex tensor as a view of its parts, and any other tensor as it is."""
    return _ops.view_as_real(tensor) if tensor.is_complex() else tensor


class Counting(Optimizer):
    """An optimizer whose rule updates the count of steps in place, as a tensor."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Turns an older checkpoint's plain numbers, such as the step count, into tensors that rules can update."""
        super().__setstate__(state)
        for entries in self.state.values():
            for name in _NUMBERS:
                if name in entries and not isinstance(entries[name], Tensor):
                    entries[name] = number(entries[name])


class PerWeight(Counting):
    """An optimizer that updates one weight at a time. `slots` name its state, which is made when first needed."""

    def _dense_work(self, group: dict[str, Any], slots: list[str]) -> Iterator[tuple[Tensor, Tensor, dict[str, Any]]]:
        """Each weight that has a gradient, with the gradient to descend and its state."""
        for weight in group["params"]:
            if (grad := weight.grad) is None:
                continue
            if grad.is_sparse or grad.is_sparse_csr:
                raise RuntimeError(f"{type(self).__name__} does not support sparse gradients")
            yield weight, -grad if group["maximize"] else grad, self._state_of(weight, slots)

    def _apply_rule(self, group: dict[str, Any], rule: Any, slots: list[str], *settings: Any) -> None:
        """Calls `rule(weight, grad, its state in the order of slots, lr, *settings)` where there is a gradient."""
        lr = float(group["lr"])
        for weight in group["params"]:
            if (grad := weight.grad) is None:
                continue
            state = self._state_of(weight, slots)
            rule(weight, grad, [state[name] for name in slots], lr, *settings)

    def _state_of(self, weight: Tensor, slots: list[str]) -> dict[str, Any]:
        state = self.state[weight]
        for name in slots:
            if name not in state:
                state[name] = number(_NUMBERS[name]) if name in _NUMBERS else moment(weight)
        return state
