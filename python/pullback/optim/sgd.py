"""Stochastic gradient descent."""

from typing import Any

from .._C import ops as _ops
from ._settings import checked
from .optimizer import Optimizer, ParamsT


class SGD(Optimizer):
    """Gradient descent with optional momentum. Gradients may be sparse."""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        momentum: float = 0,
        dampening: float = 0,
        weight_decay: float = 0,
        nesterov: bool = False,
        *,
        maximize: bool = False,
        foreach: bool | None = None,
        differentiable: bool = False,
        fused: bool | None = None,
    ) -> None:
        if nesterov and (momentum <= 0 or dampening != 0):
            raise ValueError(f"nesterov needs momentum and no dampening, got {momentum=} and {dampening=}")
        defaults = checked(
            lr=lr,
            momentum=momentum,
            dampening=dampening,
            weight_decay=weight_decay,
            nesterov=nesterov,
            maximize=maximize,
            foreach=foreach,
            differentiable=differentiable,
            fused=fused,
        )
        super().__init__(params, defaults)

    def _update_group(self, group: dict[str, Any]) -> None:
        lr, momentum = float(group["lr"]), group["momentum"]
        settings = lr, momentum, group["dampening"], group["weight_decay"], group["nesterov"], group["maximize"]
        for weight in group["params"]:
            if (grad := weight.grad) is None:
                continue
            if momentum:
                state = self.state[weight]
                state["momentum_buffer"] = _ops._sgd_update(weight, grad, state.get("momentum_buffer"), *settings)
            else:
                _ops._sgd_update(weight, grad, None, *settings)
