"""Adamax."""

from typing import Any

from .._C import ops as _ops
from ._per_weight import PerWeight
from ._settings import checked
from .optimizer import ParamsT


class Adamax(PerWeight):
    """Adam with a decaying maximum in place of the root mean square."""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 2e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        weight_decay: float = 0,
        foreach: bool | None = None,
        *,
        maximize: bool = False,
        differentiable: bool = False,
        capturable: bool = False,
    ) -> None:
        defaults = checked(
            lr=lr,
            betas=betas,
            eps=eps,
            weight_decay=weight_decay,
            foreach=foreach,
            maximize=maximize,
            differentiable=differentiable,
            capturable=capturable,
        )
        super().__init__(params, defaults)

    def _update_group(self, group: dict[str, Any]) -> None:
        decoupled_weight_decay = False
        settings = *group["betas"], group["eps"], group["weight_decay"], decoupled_weight_decay, group["maximize"]
        self._apply_rule(group, _ops._adamax_update, ["step", "exp_avg", "exp_inf"], *settings)
