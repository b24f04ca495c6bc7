"""Averaged SGD."""

from typing import Any

from ..autograd import no_grad
from ._per_weight import PerWeight, number
from ._settings import checked
from .optimizer import ParamsT


class ASGD(PerWeight):
    """SGD with a decaying rate. The state's "ax" is the mean of the weights since step `t0`."""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-2,
        lambd: float = 1e-4,
        alpha: float = 0.75,
        t0: float = 1e6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        defaults = checked(
            lr=lr,
            lambd=lambd,
            alpha=alpha,
            t0=t0,
            weight_decay=weight_decay,
            foreach=foreach,
            maximize=maximize,
            differentiable=differentiable,
            capturable=capturable,
        )
        super().__init__(params, defaults)

    @no_grad()
    def _update_group(self, group: dict[str, Any]) -> None:
        lr, lambd = float(group["lr"]), group["lambd"]
        for weight, grad, state in self._dense_work(group, ["step", "ax"]):
            if "eta" not in state:
                state.update(eta=number(lr), mu=number(1))
            weight.sub_(state["eta"].item() * grad.add(weight, alpha=lambd + group["weight_decay"]))
            state["ax"].lerp_(weight.to(state["ax"].dtype), state["mu"].item())
            step = state["step"].add_(1).item()
            state["eta"].fill_(lr * (1 + lambd * lr * step) ** -group["alpha"])
            state["mu"].fill_(1 / max(step - group["t0"], 1))
