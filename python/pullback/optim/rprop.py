"""Rprop."""

from typing import Any

from .._C import ops as _ops
from ..autograd import no_grad
from ._per_weight import PerWeight, moment, real_parts
from ._settings import checked
from .optimizer import ParamsT


class Rprop(PerWeight):
    """Each element has a step of its own, which grows while its gradient keeps its sign and shrinks when that turns."""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-2,
        etas: tuple[float, float] = (0.5, 1.2),
        step_sizes: tuple[float, float] = (1e-6, 50),
        *,
        capturable: bool = False,
        foreach: bool | None = None,
        maximize: bool = False,
        differentiable: bool = False,
    ) -> None:
        if not 0 < etas[0] < 1 < etas[1]:
            raise ValueError(f"etas must be a factor in (0, 1) and one above 1, got {etas}")
        defaults = checked(
            lr=lr,
            etas=etas,
            step_sizes=step_sizes,
            foreach=foreach,
            maximize=maximize,
            differentiable=differentiable,
            capturable=capturable,
        )
        super().__init__(params, defaults)

    @no_grad()
    def _update_group(self, group: dict[str, Any]) -> None:
        shrink, grow = group["etas"]
        for weight, gradient, state in self._dense_work(group, ["step", "prev"]):
            if "step_size" not in state:
                state["step_size"] = moment(weight, float(group["lr"]))
            grad, previous, size = map(real_parts, (gradient, state["prev"], state["step_size"]))
            agreement = grad * previous
            factor = _ops.ones_like(size).masked_fill(agreement > 0, grow).masked_fill(agreement < 0, shrink)
            size.mul_(factor).clamp_(*group["step_sizes"])
            # An element whose gradient has changed its sign is not updated in this step.
            previous.copy_(grad.masked_fill(agreement < 0, 0))
            real_parts(weight).sub_(previous.sign() * size)
            state["step"].add_(1)
