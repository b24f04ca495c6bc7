"""Adam for sparse gradients."""

from typing import Any

from .._C import ops as _ops
from ._per_weight import moment
from ._settings import checked
from .optimizer import Optimizer, ParamsT


class SparseAdam(Optimizer):
    """Adam for dense weights with sparse gradients. Only the entries in a gradient, and their moments, are updated."""

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1e-3,
        betas: tuple[float, float] = (0.9, 0.999),
        eps: float = 1e-8,
        maximize: bool = False,
    ) -> None:
        super().__init__(params, checked(lr=lr, betas=betas, eps=eps, maximize=maximize))

    def _update_group(self, group: dict[str, Any]) -> None:
        settings = float(group["lr"]), *group["betas"], group["eps"], group["maximize"]
        for weight in group["params"]:
            if (grad := weight.grad) is None:
                continue
            state = self.state[weight]
            if not state:
                state.update(step=0, exp_avg=moment(weight), exp_avg_sq=moment(weight))
            _ops._sparse_adam_update(weight, grad, state["step"] + 1, state["exp_avg"], state["exp_avg_sq"], *settings)
            state["step"] += 1
