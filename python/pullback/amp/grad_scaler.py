"""Loss scaling, which keeps small float16 gradients from vanishing."""

import warnings
from typing import Any

from .. import _C, _dtypes
from ..autograd import no_grad
from ..utils._pytree import tree_map


class GradScaler:
    """Multiplies the loss by a scale, and skips a step whose gradients overflow. It is on only for the CPU.

    The scale shrinks after such a step, and grows after `growth_interval` steps without one.
    """

    def __init__(
        self,
        device: str = "cuda",
        init_scale: float = 2.0**16,
        growth_factor: float = 2.0,
        backoff_factor: float = 0.5,
        growth_interval: int = 2000,
        enabled: bool = True,
    ) -> None:
        self._enabled = enabled and str(device) == "cpu"
        if enabled and not self._enabled:
            warnings.warn(f"GradScaler is disabled, because {device} is not available", stacklevel=2)
        self._state: dict[str, Any] = {
            "scale": float(init_scale),
            "growth_factor": growth_factor,
            "backoff_factor": backoff_factor,
            "growth_interval": growth_interval,
            "_growth_tracker": 0,
        }
        # By the id of each optimizer, since the last update.
        self._finite: dict[int, bool] = {}
        self._stepped: set[int] = set()

    def scale(self, outputs: Any) -> Any:
        return tree_map(lambda output: output * self._state["scale"], outputs) if self._enabled else outputs

    def unscale_(self, optimizer: Any) -> None:
        """Divides the gradients by the scale, as clipping them needs. Otherwise `step` does."""
        if not self._enabled:
            return
        if id(optimizer) in self._finite:
            raise RuntimeError("unscale_() or step() has already been called on this optimizer since the last update()")
        grads = [p.grad for group in optimizer.param_groups for p in group["params"] if p.grad is not None]
        if any(grad.dtype is _dtypes.float16 for grad in grads):
            raise ValueError(
                "Attempting to unscale FP16 gradients. They would vanish again: keep the parameters in float32, and "
                "compute in float16 with autocast"
            )
        values = [grad._values() if grad.is_sparse or grad.is_sparse_csr else grad for grad in grads]
        with no_grad():
            for value in values:
                value.mul_(1 / self._state["scale"])
            self._finite[id(optimizer)] = all(value.isfinite().all() for value in values)

    def step(self, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        if not self._enabled:
            return optimizer.step(*args, **kwargs)
        if id(optimizer) in self._stepped:
            raise RuntimeError("step() has already been called since the last update()")
        if id(optimizer) not in self._finite:
            self.unscale_(optimizer)
        self._stepped.add(id(optimizer))
        return optimizer.step(*args, **kwargs) if self._finite[id(optimizer)] else None

    def update(self, new_scale: float | _C.TensorBase | None = None) -> None:
        if not self._enabled:
            return
        state = self._state
        if new_scale is not None:
            state["scale"] = new_scale.item() if isinstance(new_scale, _C.TensorBase) else float(new_scale)
        elif not self._finite:
            raise AssertionError("update() needs a call of step() or unscale_() before it")
        elif not all(self._finite.values()):
            state.update(scale=state["scale"] * state["backoff_factor"], _growth_tracker=0)
        elif state["_growth_tracker"] + 1 == state["growth_interval"]:
            state.update(scale=state["scale"] * state["growth_factor"], _growth_tracker=0)
        else:
            state["_growth_tracker"] += 1
        self._finite.clear()
        self._stepped.clear()

    def is_enabled(self) -> bool:
        return self._enabled

    def get_scale(self) -> float:
        return self._state["scale"] if self._enabled else 1.0

    def get_growth_factor(self) -> float:
        return self._state["growth_factor"]

    def set_growth_factor(self, new_factor: float) -> None:
        self._state["growth_factor"] = new_factor

    def get_backoff_factor(self) -> float:
        return self._state["backoff_factor"]

    def set_backoff_factor(self, new_factor: float) -> None:
        self._state["backoff_factor"] = new_factor

    def get_growth_interval(self) -> int:
        return self._state["growth_interval"]

    def set_growth_interval(self, new_interval: int) -> None:
        self._state["growth_interval"] = new_interval

    def state_dict(self) -> dict[str, Any]:
        return dict(self._state) if self._enabled else {}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        if self._enabled and not state_dict:
            raise RuntimeError("the state dict is empty: it comes from a GradScaler that was disabled")
        self._state.update(state_dict)
