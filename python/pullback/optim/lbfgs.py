"""Limited-memory BFGS."""

from collections.abc import Callable
from typing import Any

from .. import _C
from .._tensor import Tensor
from ..autograd import enable_grad
from ._settings import checked
from .optimizer import Optimizer, ParamsT

_STATE = ("func_evals", "n_iter", "d", "t", "prev_flat_grad", "prev_loss", "H_diag", "old_dirs", "old_stps", "ro")


class LBFGS(Optimizer):
    """A quasi-Newton method over all parameters as one vector.

    A `step` begins no iteration once it has called its closure `max_eval` times, but it finishes a line search.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float = 1,
        max_iter: int = 20,
        max_eval: int | None = None,
        tolerance_grad: float = 1e-7,
        tolerance_change: float = 1e-9,
        history_size: int = 100,
        line_search_fn: str | None = None,
    ) -> None:
        if line_search_fn not in (None, "strong_wolfe"):
            raise RuntimeError(f"LBFGS: only the line search 'strong_wolfe' is supported, got {line_search_fn!r}")
        defaults = checked(
            lr=lr,
            max_iter=max_iter,
            max_eval=max_iter * 5 // 4 if max_eval is None else max_eval,
            tolerance_grad=tolerance_grad,
            tolerance_change=tolerance_change,
            history_size=history_size,
            line_search_fn=line_search_fn,
        )
        super().__init__(params, defaults)
        if len(self.param_groups) != 1:
            raise ValueError("LBFGS does not support several parameter groups")

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Returns the loss from before the step."""
        if closure is None:
            raise TypeError("LBFGS.step needs a closure that computes the loss and its gradients")
        with enable_grad():
            first = closure()
        group = self.param_groups[0]
        options = _C._optim.LbfgsOptions(
            *(group[name] for name in ("lr", "max_iter", "max_eval", "tolerance_grad", "tolerance_change")),
            group["history_size"],
            group["line_search_fn"] is not None,
        )
        stored, state = self.state[group["params"][0]], _C._optim.LbfgsState()
        for name in _STATE:
            if stored.get(name) is not None:
                setattr(state, name, stored[name])
        try:
            _C._optim.lbfgs_update(group["params"], _number(first), lambda: _number(closure()), state, options)
        finally:
            stored.update((name, getattr(state, name)) for name in (_STATE if state.n_iter else _STATE[:2]))
        return first


def _number(loss: Any) -> float:
    return float(loss.detach() if isinstance(loss, Tensor) else loss)
