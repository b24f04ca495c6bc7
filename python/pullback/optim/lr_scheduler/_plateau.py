"""The schedule that a measured quantity drives."""

import math
from collections.abc import Sequence
from typing import SupportsFloat

from ..._C import _optim
from ..optimizer import Optimizer
from ._base import LRScheduler, for_each_group


class ReduceLROnPlateau(LRScheduler):
    """Multiplies the rate by `factor` once a metric has failed to improve for more than `patience` epochs.

    An improvement must exceed `threshold`. After a cut, `cooldown` epochs do not count. A cut below `eps` is skipped.
    """

    def __init__(
        self,
        optimizer: Optimizer,
        mode: str = "min",
        factor: float = 0.1,
        patience: int = 10,
        threshold: float = 1e-4,
        threshold_mode: str = "rel",
        cooldown: int = 0,
        min_lr: float | Sequence[float] = 0,
        eps: float = 1e-8,
    ) -> None:
        if factor >= 1:
            raise ValueError(f"factor must be below 1, got {factor}")
        if mode not in ("min", "max"):
            raise ValueError(f"mode must be 'min' or 'max', got {mode!r}")
        if threshold_mode not in ("rel", "abs"):
            raise ValueError(f"threshold_mode must be 'rel' or 'abs', got {threshold_mode!r}")
        self._attach(optimizer)
        self.mode = mode
        self.factor = factor
        self.patience = patience
        self.threshold = threshold
        self.threshold_mode = threshold_mode
        self.cooldown = cooldown
        self.min_lrs: list[float] = for_each_group(optimizer, "min_lr", min_lr)
        self.default_min_lr = None if isinstance(min_lr, Sequence) else min_lr
        self.eps = eps
        self.best = math.inf if mode == "min" else -math.inf
        self.last_epoch = self.num_bad_epochs = self.cooldown_counter = 0

    @property
    def in_cooldown(self) -> bool:
        return self.cooldown_counter > 0

    def step(self, metrics: SupportsFloat, epoch: int | None = None) -> None:  # type: ignore[override]
        self.last_epoch = self.last_epoch + 1 if epoch is None else epoch
        settings = self.patience, self.threshold, self.threshold_mode == "rel", int(self.cooldown), self.mode == "max"
        plateau = _optim.Plateau(*settings, self.best, self.num_bad_epochs, self.cooldown_counter)
        if plateau(float(metrics)):
            self._cut_rates()
        self.best, self.num_bad_epochs, self.cooldown_counter = plateau.best, plateau.failures, plateau.cooldown_left
        self._last_lr = self._current_rates()

    def _cut_rates(self) -> None:
        rates = self._current_rates()
        if len(self.min_lrs) != len(rates):
            if self.default_min_lr is None:
                raise RuntimeError(f"there are now {len(rates)} parameter groups: give min_lrs a value for each")
            self.min_lrs = [self.default_min_lr] * len(rates)
        cuts = (max(rate * self.factor, least) for rate, least in zip(rates, self.min_lrs, strict=True))
        self._set_rates(cut if rate - cut > self.eps else rate for rate, cut in zip(rates, cuts, strict=True))
