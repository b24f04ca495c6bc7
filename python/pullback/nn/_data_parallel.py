"""The wrapper that spreads a batch over accelerators."""

from collections.abc import Sequence
from typing import Any

from .modules import Module


class DataParallel(Module):
    """Calls `module` as it is, as PyTorch does on a machine without accelerators."""

    def __init__(
        self, module: Module, device_ids: Sequence[object] | None = None, output_device: object = None, dim: int = 0
    ) -> None:
        super().__init__()
        self.module = module
        self.device_ids: list[int] = []

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)


def data_parallel(
    module: Module,
    inputs: Any,
    device_ids: Sequence[object] | None = None,
    output_device: object = None,
    dim: int = 0,
    module_kwargs: dict[str, Any] | None = None,
) -> Any:
    """Calls the module once on the whole batch, as there is one device."""
    return module(*(inputs if isinstance(inputs, tuple) else (inputs,)), **(module_kwargs or {}))
