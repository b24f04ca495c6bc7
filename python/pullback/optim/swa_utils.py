"""Averages of a model's weights over the course of training."""

import copy
from collections.abc import Callable, Iterable
from typing import Any

from .._C import ops as _ops
from .._dtypes import int64
from .._tensor import Tensor
from ..autograd import no_grad
from ..nn.modules.batchnorm import _BatchNorm
from ..nn.modules.module import Module
from .lr_scheduler._base import LRScheduler, cosine_between, for_each_group
from .optimizer import Optimizer

# Each takes the averages, the present values, and how many models have been averaged.
_Average = Callable[[Tensor, Tensor, Tensor], Tensor]
_MultiAverage = Callable[[list[Tensor], list[Tensor], Tensor], None]


def get_swa_avg_fn() -> _Average:
    """An `avg_fn` for `AveragedModel` that weighs all updates alike."""
    return lambda average, value, count: average + (value - average) / (count + 1)


def get_ema_avg_fn(decay: float = 0.999) -> _Average:
    """An `avg_fn` for `AveragedModel` that keeps `decay` of the average at each update."""
    if not 0 <= decay <= 1:
        raise ValueError(f"the decay must be between 0 and 1, got {decay}")
    return lambda average, value, count: average + (value - average) * (1 - decay)


def _for_each(function: _Average) -> _MultiAverage:
    def update(averages: list[Tensor], values: list[Tensor], count: Tensor) -> None:
        for average, value in zip(averages, values, strict=True):
            average.copy_(function(average, value, count))

    return update


def get_swa_multi_avg_fn() -> _MultiAverage:
    """`get_swa_avg_fn` as a `multi_avg_fn`, which updates lists in place."""
    return _for_each(get_swa_avg_fn())


def get_ema_multi_avg_fn(decay: float = 0.999) -> _MultiAverage:
    """`get_ema_avg_fn` as a `multi_avg_fn`, which updates lists in place."""
    return _for_each(get_ema_avg_fn(decay))


class AveragedModel(Module):
    """A copy of `model` that holds a running average of it. Buffers are copied, or with `use_buffers` averaged."""

    def __init__(
        self,
        model: Module,
        device: Any = None,
        avg_fn: _Average | None = None,
        multi_avg_fn: _MultiAverage | None = None,
        use_buffers: bool = False,
    ) -> None:
        super().__init__()
        if avg_fn is not None and multi_avg_fn is not None:
            raise AssertionError("AveragedModel: give avg_fn or multi_avg_fn, not both")
        self.module = copy.deepcopy(model) if device is None else copy.deepcopy(model).to(device)
        self.register_buffer("n_averaged", _ops.zeros((), dtype=int64))
        self.avg_fn = avg_fn
        self.multi_avg_fn = multi_avg_fn
        self.use_buffers = use_buffers

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)

    def update_parameters(self, model: Module) -> None:
        averages, values = ([*each.parameters(), *each.buffers()] for each in (self.module, model))
        averaged = len(averages) if self.use_buffers else len(list(model.parameters()))
        with no_grad():
            if self.n_averaged > 0:
                update = self.multi_avg_fn or _for_each(self.avg_fn or get_swa_avg_fn())
                update(averages[:averaged], values[:averaged], self.n_averaged)
                averages, values = averages[averaged:], values[averaged:]
            for average, value in zip(averages, values, strict=True):
                average.copy_(value)
            self.n_averaged.add_(1)


def update_bn(loader: Iterable[Any], model: Module, device: Any = None) -> None:
    """Sets the running statistics of batch normalization to their means over one pass through the data."""
    momenta = {module: module.momentum for module in model.modules() if isinstance(module, _BatchNorm)}
    if not momenta:
        return
    for module in momenta:
        module.reset_running_stats()
        module.momentum = None
    was_training = model.training
    model.train()
    with no_grad():
        for batch in loader:
            inputs = batch[0] if isinstance(batch, list | tuple) else batch
            model(inputs if device is None else inputs.to(device))
    for module, momentum in momenta.items():
        module.momentum = momentum
    model.train(was_training)


class SWALR(LRScheduler):
    """Moves each rate to `swa_lr` in `anneal_epochs` steps, along a cosine or a line, and holds it there."""

    def __init__(
        self,
        optimizer: Optimizer,
        swa_lr: float | list[float],
        anneal_epochs: int = 10,
        anneal_strategy: str = "cos",
        last_epoch: int = -1,
    ) -> None:
        if anneal_strategy not in ("cos", "linear") or anneal_epochs < 0:
            raise ValueError(f"SWALR: cannot anneal by {anneal_strategy!r} over {anneal_epochs} epochs")
        rates: list[float] = for_each_group(optimizer, "swa_lr", swa_lr)
        for group, rate in zip(optimizer.param_groups, rates, strict=True):
            group["swa_lr"] = rate
        self.anneal_epochs = anneal_epochs
        self.anneal_strategy = anneal_strategy
        super().__init__(optimizer, last_epoch)

    def _remaining(self, step: int) -> float:
        """The share of the way to `swa_lr` that is left."""
        progress = min(max(step / self.anneal_epochs, 0), 1) if self.anneal_epochs else 1
        return cosine_between(1, 0, progress) if self.anneal_strategy == "cos" else 1 - progress

    def get_lr(self) -> list[float]:
        before, now = self._remaining(self._step_count - 2), self._remaining(self._step_count - 1)
        kept = now / before if before else 0
        return [group["swa_lr"] + (group["lr"] - group["swa_lr"]) * kept for group in self.optimizer.param_groups]
