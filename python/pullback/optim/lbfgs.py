"""Limited-memory BFGS."""

from collections.abc import Callable
from typing import Any

from .._C import ops as _ops
from .._tensor import Tensor
from ..autograd import enable_grad, no_grad
from ._line_search import Point, strong_wolfe
from ._per_weight import real_parts
from ._settings import checked
from .optimizer import Optimizer, ParamsT


class LBFGS(Optimizer):
    """A quasi-Newton method over all parameters as one vector. One `step` calls its closure up to `max_eval` times."""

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
        with no_grad():
            self._minimize(closure, float(first))
        return first

    def _gradient(self) -> Tensor:
        grads = (_ops.zeros_like(p) if p.grad is None else p.grad.to_dense() for p in self._all_parameters())
        return _ops.cat([real_parts(grad).flatten() for grad in grads])

    def _minimize(self, closure: Callable[[], Any], loss: float) -> None:
        group, parameters = self.param_groups[0], [real_parts(each) for each in self._all_parameters()]
        state, tolerance = self.state[group["params"][0]], group["tolerance_change"]
        state["func_evals"] = state.get("func_evals", 0) + 1
        last_evaluation = state["func_evals"] - 1 + group["max_eval"]
        gradient, origins = self._gradient(), parameters

        def move(step: float) -> None:
            parts = state["d"].split([parameter.numel() for parameter in parameters])
            for parameter, origin, part in zip(parameters, origins, parts, strict=True):
                parameter.copy_(origin.add(part.view(origin.shape), alpha=step))

        def evaluate(step: float) -> Point:
            move(step)
            with enable_grad():
                value = closure()
            state["func_evals"] += 1
            found = self._gradient()
            return Point(step, float(value), float(found @ state["d"]), found)

        for remaining in reversed(range(group["max_iter"])):
            if gradient.abs().max() <= group["tolerance_grad"]:
                return
            state["n_iter"] = state.get("n_iter", 0) + 1
            state["d"] = _direction(state, gradient, group["history_size"])
            state["t"] = float(group["lr"]) * (min(1, 1 / float(gradient.abs().sum())) if state["n_iter"] == 1 else 1)
            state.update(prev_flat_grad=gradient, prev_loss=loss)
            start, reach = Point(0, loss, float(gradient @ state["d"]), gradient), float(state["d"].abs().max())
            if start.slope > -tolerance or reach == 0:
                return
            origins = [parameter.clone() for parameter in parameters]
            if group["line_search_fn"]:
                point = strong_wolfe(evaluate, start, state["t"], tolerance / reach, 25)
                state["t"] = point.step
                move(point.step)
            elif remaining:
                point = evaluate(state["t"])
            else:
                move(state["t"])
                return
            if state["func_evals"] >= last_evaluation or min(reach * point.step, abs(point.loss - loss)) <= tolerance:
                return
            loss, gradient = point.loss, point.gradient


def _direction(state: dict[str, Any], gradient: Tensor, history_size: int) -> Tensor:
    """Adds the last step to the history, and applies the inverse Hessian that it implies: the two-loop recursion."""
    history = changes, steps, weights = [state.setdefault(name, []) for name in ("old_dirs", "old_stps", "ro")]
    if "d" in state:
        change, step = gradient - state["prev_flat_grad"], state["d"] * state["t"]
        if (curvature := float(change @ step)) > 1e-10:
            for entries, entry in zip(history, (change, step, 1 / curvature), strict=True):
                entries.append(entry)
                del entries[: max(len(entries) - history_size, 0)]
            state["H_diag"] = curvature / float(change @ change)
    direction: Tensor = -gradient
    shares = []
    for change, step, weight in zip(changes[::-1], steps[::-1], weights[::-1], strict=True):
        shares.append(float(step @ direction) * float(weight))
        direction.sub_(change, alpha=shares[-1])
    direction.mul_(state.setdefault("H_diag", 1))
    for change, step, weight, share in zip(changes, steps, weights, shares[::-1], strict=True):
        direction.add_(step, alpha=share - float(change @ direction) * float(weight))
    return direction
