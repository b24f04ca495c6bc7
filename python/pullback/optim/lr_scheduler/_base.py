"""The base class of schedulers, and what they share."""

import copy
from collections.abc import Iterable, Sequence
from types import FunctionType
from typing import Any, TypeVar

from ... import _C
from ..._tensor import Tensor
from ..optimizer import Optimizer

_T = TypeVar("_T")


class LRScheduler:
    """Sets the rate of each parameter group when it is made, and again at each `step`. A subclass overrides `get_lr`.

    To resume, make the scheduler and then load its state and the optimizer's. Alternatively, load the optimizer's and
    then make the scheduler with the `last_epoch` that was finished.
    """

    def __init__(self, optimizer: Optimizer, last_epoch: int = -1) -> None:
        self._attach(optimizer)
        for i, group in enumerate(optimizer.param_groups):
            if last_epoch == -1:
                group.setdefault("initial_lr", float(group["lr"]))
            elif "initial_lr" not in group:
                raise KeyError(f"group {i} has no 'initial_lr' to resume from: load the optimizer's state first")
        self.base_lrs: list[float] = [group["initial_lr"] for group in optimizer.param_groups]
        self.last_epoch = last_epoch
        self._start()

    def _attach(self, optimizer: Optimizer) -> None:
        if not isinstance(optimizer, Optimizer):
            raise TypeError(f"a scheduler needs an Optimizer, got {type(optimizer).__name__}")
        self.optimizer = optimizer
        self._last_lr = self._current_rates()

    def _start(self) -> None:
        """Takes the first step."""
        self._step_count = 0
        self.step()

    def _rewind(self) -> None:
        """Forgets the first step, but leaves the rates as they are."""
        self.last_epoch -= 1

    def _take_over(self) -> None:
        """Begins at epoch 0 after another scheduler."""
        self.step(0)

    def get_lr(self) -> list[float]:
        """The rates for `last_epoch`. They may build on the groups' rates, which are still the previous ones."""
        raise NotImplementedError(f"{type(self).__name__} does not define get_lr()")

    def _get_closed_form_lr(self) -> list[float]:
        """The rates for `last_epoch` after a jump to it."""
        return self.get_lr()

    def get_last_lr(self) -> list[float]:
        return self._last_lr

    def step(self, epoch: int | None = None) -> None:
        """Moves to the next epoch, or jumps to `epoch`."""
        self._step_count += 1
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        self._set_rates(self.get_lr() if epoch is None else self._get_closed_form_lr())

    def _current_rates(self) -> list[float]:
        return [float(group["lr"]) for group in self.optimizer.param_groups]

    def _set_rates(self, rates: Iterable[float]) -> None:
        for group, rate in zip(self.optimizer.param_groups, rates, strict=True):
            if isinstance(group["lr"], Tensor):
                group["lr"].fill_(rate)
            else:
                group["lr"] = rate
        self._last_lr = self._current_rates()

    def state_dict(self) -> dict[str, Any]:
        """Everything but the optimizer, whose own state holds the current rates."""
        return {name: value for name, value in vars(self).items() if name != "optimizer"}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        vars(self).update(state_dict)


def for_each_group(optimizer: Optimizer, name: str, setting: _T | Sequence[_T]) -> list[_T]:
    """`setting` is a list or tuple with a value for each group, or one value for all."""
    count = len(optimizer.param_groups)
    values: list[Any] = list(setting) if isinstance(setting, list | tuple) else [setting] * count
    if len(values) != count:
        raise ValueError(f"{name} must have a value for each of the {count} parameter groups, got {len(values)}")
    return values


def cosine_between(start: float, end: float, progress: float) -> float:
    return _C._optim.cosine_between(start, end, progress)


def state_of(function: object) -> dict[str, Any] | None:
    """The attributes of a callable object. A plain function is code, which is not saved."""
    return None if isinstance(function, FunctionType) else copy.copy(getattr(function, "__dict__", None))


def restore(function: object, state: dict[str, Any] | None) -> None:
    if state:
        vars(function).update(state)
