"""Muon."""

from typing import Any

from .._C import ops as _ops
from ._per_weight import PerWeight
from ._settings import checked
from .optimizer import ParamsT


class Muon(PerWeight):
    """Momentum for matrices, whose step is made nearly orthogonal by Newton-Schulz iteration."""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        weight_decay: float = 0.1,
        momentum: float = 0.95,
        nesterov: bool = True,
        ns_coefficients: tuple[float, float, float] = (3.4445, -4.775, 2.0315),
        eps: float = 1e-7,
        ns_steps: int = 5,
        adjust_lr_fn: str | None = None,
    ) -> None:
        if adjust_lr_fn not in (None, "original", "match_rms_adamw"):
            raise ValueError(f"adjust_lr_fn must be 'original' or 'match_rms_adamw', got {adjust_lr_fn!r}")
        defaults = checked(
            lr=lr,
            weight_decay=weight_decay,
            momentum=momentum,
            nesterov=nesterov,
            ns_coefficients=ns_coefficients,
            eps=eps,
            ns_steps=ns_steps,
            adjust_lr_fn=adjust_lr_fn,
        )
        super().__init__(params, defaults)
        for weight in self._all_parameters():
            if weight.dim() != 2:
                raise ValueError(f"Muon only supports 2D parameters, got shape {list(weight.shape)}")

    def _update_group(self, group: dict[str, Any]) -> None:
        iteration = *group["ns_coefficients"], group["eps"], group["ns_steps"]
        settings = (
            group["weight_decay"],
            group["momentum"],
            group["nesterov"],
            *iteration,
            group["adjust_lr_fn"] == "match_rms_adamw",
        )
        self._apply_rule(group, _ops._muon_update, ["momentum_buffer"], *settings)
