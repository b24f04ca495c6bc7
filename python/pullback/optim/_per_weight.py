"""The base of optimizers whose rule is one op call for each weight."""

from typing import Any

from .._C import ops as _ops
from .._dtypes import float32
from .._tensor import Tensor
from .optimizer import NUMBERS, Optimizer


class PerWeight(Optimizer):
    def _apply_rule(self, group: dict[str, Any], rule: Any, slots: list[str], *settings: Any) -> None:
        """Calls `rule(weight, grad, its state in the order of slots, lr, *settings)` where there is a gradient."""
        lr = float(group["lr"])
        for weight in group["params"]:
            if (grad := weight.grad) is None:
                continue
            state = self.state[weight]
            for name in slots:
                if name not in state:
                    state[name] = _first_value(name, weight)
            rule(weight, grad, [state[name] for name in slots], lr, *settings)


def _first_value(name: str, weight: Tensor) -> Tensor:
    if name in NUMBERS:
        return _ops.full((), NUMBERS[name], dtype=float32, device="cpu")
    return _ops.zeros_like(weight)
