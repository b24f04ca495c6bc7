"""Adafactor."""

import math
from typing import Any

from .._dtypes import finfo
from .._tensor import Tensor
from ..autograd import no_grad
from ._per_weight import PerWeight
from ._settings import checked
from .optimizer import ParamsT


def _root_mean_square(tensor: Tensor) -> Tensor:
    return tensor.square().mean().sqrt()


def _second_moment(state: dict[str, Any], squares: Tensor, share: float, floor: float) -> Tensor:
    """Moves the running averages by `share` of the way to `squares`, and returns their estimate for each element."""

    def averaged(name: str, value: Tensor) -> Tensor:
        if name not in state:
            state[name] = value.new_zeros(value.shape)
        average: Tensor = state[name]
        return average.lerp_(value.to(average.dtype), share)

    if squares.dim() < 2:
        return averaged("variance", squares)
    rows, columns = averaged("row_var", squares.mean(-1, True)), averaged("col_var", squares.mean(-2, True))
    return rows / rows.mean(-2, True).clamp(min=floor) * columns


class Adafactor(PerWeight):
    """Shazeer and Stern's method: steps in proportion to the weight, and second moments kept by row and by column."""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-2,
        beta2_decay: float = -0.8,
        eps: tuple[float | None, float] = (None, 1e-3),
        d: float = 1.0,
        weight_decay: float = 0.0,
        *,
        foreach: bool | None = None,
        maximize: bool = False,
    ) -> None:
        if not beta2_decay <= 0:
            raise ValueError(f"beta2_decay must be at most 0, got {beta2_decay}")
        if not d >= 1:
            raise ValueError(f"the clipping threshold d must be at least 1, got {d}")
        for each in eps:
            checked(eps=each or 0)
        rest = checked(weight_decay=weight_decay, foreach=foreach, maximize=maximize)
        super().__init__(params, {**checked(lr=lr), "beta2_decay": beta2_decay, "eps": eps, "d": d, **rest})

    @no_grad()
    def _update_group(self, group: dict[str, Any]) -> None:
        lr, (least_root, least_scale) = float(group["lr"]), group["eps"]
        for weight, grad, state in self._dense_work(group, ["step"]):
            if weight.is_complex():
                raise RuntimeError("Adafactor does not support complex parameters")
            step = float(state["step"].add_(1))
            floor = finfo(weight.dtype).eps if least_root is None else least_root
            wide, descent = (each.float() if each.element_size() < 4 else each for each in (weight, grad))
            size = _root_mean_square(wide).clamp(min=least_scale) * min(lr, 1 / math.sqrt(step))
            moment = _second_moment(state, descent.square(), step ** group["beta2_decay"], floor)
            update = descent * moment.clamp(min=floor**2).rsqrt()
            update *= size / (_root_mean_square(update) / group["d"]).clamp(min=1)
            if group["weight_decay"]:
                update.add_(wide, alpha=lr * group["weight_decay"])
            weight.sub_(update)
