"""RMSprop."""

from typing import Any

from .._C import ops as _ops
from ._per_weight import PerWeight
from ._settings import checked
from .optimizer import ParamsT


class RMSprop(PerWeight):
    """Divides each element's rate by the root of a running mean of its squared gradients."""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-2,
        alpha: float = 0.99,
        eps: float = 1e-8,
        weight_decay: float = 0,
        momentum: float = 0,
        centered: bool = False,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        defaults = checked(
            lr=lr,
            momentum=momentum,
            alpha=alpha,
            eps=eps,
            centered=centered,
            weight_decay=weight_decay,
            capturable=capturable,
            foreach=foreach,
            maximize=maximize,
            differentiable=differentiable,
        )
        super().__init__(params, defaults)

    def _update_group(self, group: dict[str, Any]) -> None:
        slots = ["step", "square_avg"]
        if group["momentum"] > 0:
            slots.append("momentum_buffer")
        if group["centered"]:
            slots.append("grad_avg")
        settings = (
            group["alpha"],
            group["eps"],
            group["weight_decay"],
            group["momentum"],
            group["centered"],
            group["maximize"],
        )
        self._apply_rule(group, _ops._rmsprop_update, slots, *settings)
