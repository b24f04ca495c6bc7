"""Schedules that rise as well as fall. Each is a function of the epoch alone."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from ..optimizer import Optimizer
from ._base import LRScheduler, cosine_between, for_each_group, restore, state_of

_PerGroup = float | Sequence[float]


class CosineAnnealingWarmRestarts(LRScheduler):
    """Follows a cosine down to `eta_min` in `T_0` epochs and starts again, each time for `T_mult` times as long.

    `step` also takes a fractional epoch.
    """

    def __init__(
        self, optimizer: Optimizer, T_0: int, T_mult: int = 1, eta_min: float = 0.0, last_epoch: int = -1
    ) -> None:
        for name, value in (("T_0", T_0), ("T_mult", T_mult)):
            if not isinstance(value, int) or value < 1:
                raise ValueError(f"{name} must be a positive integer, got {value}")
        self.T_0 = T_0
        self.T_mult = T_mult
        self.eta_min = eta_min
        super().__init__(optimizer, last_epoch)

    def _start(self) -> None:
        self.T_i = self.T_0
        self.T_cur: float = self.last_epoch
        super()._start()

    def get_lr(self) -> list[float]:
        return [cosine_between(base, self.eta_min, self.T_cur / self.T_i) for base in self.base_lrs]

    def step(self, epoch: float | None = None) -> None:
        if epoch is None:
            self.T_cur += 1
        elif epoch < 0:
            raise ValueError(f"the epoch must not be negative, got {epoch}")
        else:
            self.T_i = self.T_0
            self.T_cur = epoch % self.T_0 if self.T_mult == 1 else epoch
        while self.T_cur >= self.T_i:
            self.T_cur -= self.T_i
            self.T_i *= self.T_mult
        super().step(None if epoch is None else math.floor(epoch))


class _RangesInGroups(LRScheduler):
    """A schedule that keeps its bounds in the optimizer's groups, where a later scheduler may have put its own."""

    # What it has put into each group.
    _ranges: Sequence[dict[str, float]] = ()

    def _set_ranges(self, **settings: _PerGroup) -> None:
        self._ranges = self._ranges or [{} for _ in self.optimizer.param_groups]
        for name, setting in settings.items():
            values: list[float] = for_each_group(self.optimizer, name, setting)
            for ranges, value in zip(self._ranges, values, strict=True):
                ranges[name] = value
        self._claim_groups()

    def _set_momentum_range(self, base_momentum: _PerGroup, max_momentum: _PerGroup) -> None:
        if "momentum" not in self.optimizer.defaults and "betas" not in self.optimizer.defaults:
            name = type(self.optimizer).__name__
            raise ValueError(f"{name} has no momentum or betas to cycle: pass cycle_momentum=False")
        self._set_ranges(max_momentum=max_momentum, base_momentum=base_momentum)

    def _claim_groups(self) -> None:
        for group, ranges in zip(self.optimizer.param_groups, self._ranges, strict=False):
            group.update(ranges)

    def _start(self) -> None:
        self._claim_groups()
        super()._start()

    def _take_over(self) -> None:
        self._claim_groups()
        super()._take_over()


class CyclicLR(_RangesInGroups):
    """Goes in straight lines from `base_lr` up to `max_lr` and back, while the momentum goes the other way.

    `mode` or `scale_fn` scales the height, by the number of the cycle or of the iteration as `scale_mode` says.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        base_lr: _PerGroup,
        max_lr: _PerGroup,
        step_size_up: int = 2000,
        step_size_down: int | None = None,
        mode: str = "triangular",
        gamma: float = 1.0,
        scale_fn: Callable[[float], float] | None = None,
        scale_mode: str = "cycle",
        cycle_momentum: bool = True,
        base_momentum: _PerGroup = 0.8,
        max_momentum: _PerGroup = 0.9,
        last_epoch: int = -1,
    ) -> None:
        if scale_fn is None and mode not in ("triangular", "triangular2", "exp_range"):
            raise ValueError(f"without a scale_fn, mode must be triangular, triangular2 or exp_range, got {mode!r}")
        self._attach(optimizer)
        self.max_lrs: list[float] = for_each_group(optimizer, "max_lr", max_lr)
        self.total_size = float(step_size_up + (step_size_up if step_size_down is None else step_size_down))
        self.step_ratio = step_size_up / self.total_size
        self.mode = mode
        self.gamma = gamma
        self._scale_fn_custom = scale_fn
        self.scale_mode = scale_mode if scale_fn else "iterations" if mode == "exp_range" else "cycle"
        self.cycle_momentum = cycle_momentum
        if cycle_momentum:
            self._set_momentum_range(base_momentum, max_momentum)
        lows: list[float] = for_each_group(optimizer, "base_lr", base_lr)
        if last_epoch == -1:
            self._set_rates(lows)
        super().__init__(optimizer, last_epoch)
        # The base class has taken each group's `initial_lr`, which an earlier scheduler may have set.
        if self.base_lrs != lows:
            self.base_lrs = lows
            self._set_rates(self.get_lr())

    def scale_fn(self, x: float) -> float:
        if self._scale_fn_custom is not None:
            return self._scale_fn_custom(x)
        if self.mode == "triangular2":
            return math.pow(0.5, x - 1)
        return math.pow(self.gamma, x) if self.mode == "exp_range" else 1.0

    def get_lr(self) -> list[float]:
        finished, phase = divmod(self.last_epoch / self.total_size, 1)
        height = phase / self.step_ratio if phase < self.step_ratio else (1 - phase) / (1 - self.step_ratio or 1)
        height *= self.scale_fn(int(finished) + 1 if self.scale_mode == "cycle" else self.last_epoch)
        if self.cycle_momentum:
            for group in self.optimizer.param_groups:
                _set_momentum(group, _line_between(group["max_momentum"], group["base_momentum"], height))
        return [_line_between(low, high, height) for low, high in zip(self.base_lrs, self.max_lrs, strict=True)]

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"_scale_fn_custom": state_of(self._scale_fn_custom)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        restore(self._scale_fn_custom, state_dict["_scale_fn_custom"])
        super().load_state_dict(state_dict | {"_scale_fn_custom": self._scale_fn_custom})


class OneCycleLR(_RangesInGroups):
    """Rises from `max_lr / div_factor` to `max_lr`, then falls to `final_div_factor` below where it began.

    With `three_phase` the fall first mirrors the rise. The momentum goes the other way.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        max_lr: _PerGroup,
        total_steps: int | None = None,
        epochs: int | None = None,
        steps_per_epoch: int | None = None,
        pct_start: float = 0.3,
        anneal_strategy: str = "cos",
        cycle_momentum: bool = True,
        base_momentum: _PerGroup = 0.85,
        max_momentum: _PerGroup = 0.95,
        div_factor: float = 25.0,
        final_div_factor: float = 1e4,
        three_phase: bool = False,
        last_epoch: int = -1,
    ) -> None:
        counts = [epochs, steps_per_epoch] if total_steps is None else [total_steps]
        if not all(isinstance(count, int) and count > 0 for count in counts):
            raise ValueError(f"total_steps, or else epochs and steps_per_epoch, must be positive integers: {counts}")
        if not 0 <= pct_start <= 1:
            raise ValueError(f"pct_start must be in [0, 1], got {pct_start}")
        if anneal_strategy not in ("cos", "linear"):
            raise ValueError(f"anneal_strategy must be 'cos' or 'linear', got {anneal_strategy!r}")
        self._attach(optimizer)
        self.total_steps = math.prod(count for count in counts if count)
        self._anneal_func_type = anneal_strategy
        self.cycle_momentum = cycle_momentum
        # The corners of the schedule: a step, and the groups' entries that hold the rate and the momentum there.
        peak = pct_start * self.total_steps - 1
        self._corners = [(0.0, "initial_lr", "max_momentum"), (peak, "max_lr", "base_momentum")]
        if three_phase:
            self._corners.append((2 * peak, "initial_lr", "max_momentum"))
        self._corners.append((self.total_steps - 1, "min_lr", "max_momentum"))
        if last_epoch == -1:
            peaks: list[float] = for_each_group(optimizer, "max_lr", max_lr)
            starts = [top / div_factor for top in peaks]
            self._set_ranges(initial_lr=starts, max_lr=peaks, min_lr=[start / final_div_factor for start in starts])
            if cycle_momentum:
                self._set_momentum_range(base_momentum, max_momentum)
        super().__init__(optimizer, last_epoch)

    def get_lr(self) -> list[float]:
        step, corners = self.last_epoch, self._corners
        if step > self.total_steps:
            raise ValueError(f"OneCycleLR was stepped {step} times, but total_steps is {self.total_steps}")
        ahead = next((i for i in range(1, len(corners)) if step <= corners[i][0]), len(corners) - 1)
        (start, rate_from, momentum_from), (end, rate_to, momentum_to) = corners[ahead - 1 : ahead + 1]
        progress = (step - start) / (end - start) if end != start else 1.0
        between = cosine_between if self._anneal_func_type == "cos" else _line_between
        if self.cycle_momentum:
            for group in self.optimizer.param_groups:
                _set_momentum(group, between(group[momentum_from], group[momentum_to], progress))
        return [between(group[rate_from], group[rate_to], progress) for group in self.optimizer.param_groups]


def _line_between(start: float, end: float, progress: float) -> float:
    return start + (end - start) * progress


def _set_momentum(group: dict[str, Any], momentum: float) -> None:
    if "betas" in group:
        group["betas"] = (momentum, *group["betas"][1:])
    else:
        group["momentum"] = momentum
