"""Adadelta."""

from typing import Any

from .._C import ops as _ops
from ._per_weight import PerWeight
from ._settings import checked
from .optimizer import ParamsT


class Adadelta(PerWeight):
    """Scales each gradient by the ratio of the recent steps' size to the recent gradients'."""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1.0,
        rho: float = 0.9,
        eps: float = 1e-6,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        capturable: bool = False,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        if not 0 <= rho <= 1:
            raise ValueError(f"rho must be between 0 and 1, got {rho}")
        defaults = checked(
            lr=lr,
            rho=rho,
            eps=eps,
            weight_decay=weight_decay,
            maximize=maximize,
            capturable=capturable,
            foreach=foreach,
            differentiable=differentiable,
        )
        super().__init__(params, defaults)

    def _update_group(self, group: dict[str, Any]) -> None:
        settings = group["rho"], group["eps"], group["weight_decay"], group["maximize"]
        self._apply_rule(group, _ops._adadelta_update, ["step", "square_avg", "acc_delta"], *settings)
