"""Adagrad."""

from typing import Any

from .._C import ops as _ops
from ._per_weight import Counting, moment, number
from ._settings import checked
from .optimizer import ParamsT


class Adagrad(Counting):
    """Divides each element's rate by the root of its summed squared gradients. Gradients may be sparse."""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-2,
        lr_decay: float = 0,
        weight_decay: float = 0,
        initial_accumulator_value: float = 0,
        eps: float = 1e-10,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        defaults = checked(
            lr=lr,
            lr_decay=lr_decay,
            eps=eps,
            weight_decay=weight_decay,
            initial_accumulator_value=initial_accumulator_value,
            foreach=foreach,
            maximize=maximize,
            differentiable=differentiable,
            fused=fused,
        )
        super().__init__(params, defaults)

    def _update_group(self, group: dict[str, Any]) -> None:
        settings = float(group["lr"]), group["lr_decay"], group["eps"], group["weight_decay"], group["maximize"]
        for weight in group["params"]:
            if (grad := weight.grad) is None:
                continue
            state = self.state[weight]
            if not state:
                state["step"] = number(0)
                state["sum"] = moment(weight, group["initial_accumulator_value"])
            _ops._adagrad_update(weight, grad, state["step"], state["sum"], *settings)
