"""Batch normalization over the batches of all ranks."""

import importlib
from typing import Any

from ..._C import ops as _ops
from ..._dtypes import device, dtype, float64
from ..._tensor import Tensor
from ...autograd import no_grad
from .batchnorm import _BatchNorm
from .module import Module


def _distributed() -> Any:
    """It is imported on first use, because it imports `nn`."""
    return importlib.import_module("pullback.distributed")


class SyncBatchNorm(_BatchNorm):
    """Trains with the statistics of all the group's batches together. On one rank it is plain batch normalization."""

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        process_group: Any = None,
        device: device | str | None = None,
        dtype: dtype | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias)
        self.process_group = process_group

    def _check_input_dim(self, input: Tensor) -> None:
        if input.dim() < 2:
            raise ValueError(f"SyncBatchNorm: expected at least a 2D input, got shape {list(input.shape)}")

    def forward(self, input: Tensor) -> Tensor:
        dist = _distributed()
        if not (self.training and dist.is_initialized() and dist.get_world_size(self.process_group) > 1):
            return super().forward(input)
        self._check_input_dim(input)
        # In float64, a variance from the sums of the values and of their squares keeps a float32's digits.
        rows = input.movedim(1, -1).flatten(0, -2).to(float64)
        sums = _ops.stack([rows.new_full(rows.shape[1:], len(rows)), rows.sum(0), rows.square().sum(0)])
        count, total, squares = dist.nn.all_reduce(sums, group=self.process_group).unbind()
        mean = total / count
        variance = (squares / count - mean.square()).clamp(min=0)
        if self.running_mean is not None and self.running_var is not None and self.num_batches_tracked is not None:
            with no_grad():
                batches = self.num_batches_tracked.add_(1)
                share = 1 / batches if self.momentum is None else self.momentum
                self.running_mean.add_((mean - self.running_mean) * share)
                self.running_var.add_((variance * count / (count - 1) - self.running_var) * share)
        slope = (variance + self.eps).rsqrt() * (1 if self.weight is None else self.weight)
        shift = (0 if self.bias is None else self.bias) - mean * slope
        spread = (-1, *(1,) * (input.dim() - 2))
        return input * slope.to(input.dtype).view(spread) + shift.to(input.dtype).view(spread)

    @classmethod
    def convert_sync_batchnorm(cls, module: Module, process_group: Any = None) -> Module:
        """Replaces each batch normalization by one of this class that shares its state."""
        if isinstance(module, _BatchNorm):
            settings = module.eps, module.momentum, module.affine, module.track_running_stats
            converted = cls(module.num_features, *settings, process_group).train(module.training)
            converted._parameters.update(module._parameters)
            converted._buffers.update(module._buffers)
            return converted
        for name, child in list(module.named_children()):
            module.add_module(name, cls.convert_sync_batchnorm(child, process_group))
        return module
