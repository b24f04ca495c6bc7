"""Schedules made of others."""

import bisect
from collections.abc import Sequence
from typing import Any

from ..optimizer import Optimizer
from ._base import LRScheduler
from ._plateau import ReduceLROnPlateau


class _Combined(LRScheduler):
    def __init__(self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None) -> None:
        name = type(self).__name__
        if not schedulers:
            raise ValueError(f"{name} needs at least one scheduler")
        self._attach(optimizer or schedulers[0].optimizer)
        for i, scheduler in enumerate(schedulers):
            if isinstance(scheduler, ReduceLROnPlateau):
                raise ValueError(f"{name} cannot step ReduceLROnPlateau, which needs a metric")
            if scheduler.optimizer is not self.optimizer:
                raise ValueError(f"{name}: scheduler {i} belongs to another optimizer")
        self._schedulers = list(schedulers)

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"_schedulers": [scheduler.state_dict() for scheduler in self._schedulers]}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        for scheduler, state in zip(self._schedulers, state_dict["_schedulers"], strict=True):
            scheduler.load_state_dict(state)
        super().load_state_dict(state_dict | {"_schedulers": self._schedulers})


class ChainedScheduler(_Combined):
    """Steps all of `schedulers`, in order."""

    def __init__(self, schedulers: Sequence[LRScheduler], optimizer: Optimizer | None = None) -> None:
        super().__init__(schedulers, optimizer)

    def _rewind(self) -> None:
        for scheduler in self._schedulers:
            scheduler._rewind()

    def _start(self) -> None:
        for scheduler in self._schedulers:
            scheduler._start()
        self._last_lr = self._current_rates()

    def _take_over(self) -> None:
        self._schedulers[0]._take_over()
        for scheduler in self._schedulers[1:]:
            scheduler._start()
        self._last_lr = self._current_rates()

    def step(self) -> None:  # type: ignore[override]
        for scheduler in self._schedulers:
            scheduler.step()
        self._last_lr = self._current_rates()


class SequentialLR(_Combined):
    """Hands over to the next of `schedulers` at each milestone. Each counts its epochs from there."""

    def __init__(
        self, optimizer: Optimizer, schedulers: Sequence[LRScheduler], milestones: Sequence[int], last_epoch: int = -1
    ) -> None:
        super().__init__(schedulers, optimizer)
        if len(milestones) != len(schedulers) - 1:
            raise ValueError(f"{len(schedulers)} schedulers need {len(schedulers) - 1} milestones, got {milestones}")
        self._milestones = list(milestones)
        self.last_epoch = last_epoch + 1
        # Each scheduler took its first step when it was made, but only the first is due.
        self._set_rates(group["initial_lr"] for group in optimizer.param_groups)
        self._rewind()
        self._start()

    def _rewind(self) -> None:
        super()._rewind()
        for scheduler in self._schedulers:
            scheduler._rewind()

    def _start(self) -> None:
        self.last_epoch += 1
        self._first_due()._start()
        self._last_lr = self._current_rates()

    def _first_due(self) -> LRScheduler:
        """A milestone of 0, as after a warm-up of no steps, skips a scheduler."""
        return self._schedulers[bisect.bisect_right(self._milestones, 0)]

    def _take_over(self) -> None:
        self.last_epoch = 0
        self._first_due()._take_over()
        self._last_lr = self._current_rates()

    def step(self) -> None:  # type: ignore[override]
        self.last_epoch += 1
        due = self._schedulers[bisect.bisect_right(self._milestones, self.last_epoch)]
        if self.last_epoch in self._milestones:
            due._take_over()
        else:
            due.step()
        self._last_lr = self._current_rates()
