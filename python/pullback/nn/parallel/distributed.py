"""A module whose gradients are averaged over ranks."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from ..._C import _distributed, is_grad_enabled
from ...distributed._groups import ProcessGroup, native_group
from ..modules import Module


class DistributedDataParallel(Module):
    """Starts every rank from the first one's state, and averages gradients during each backward pass.

    Unused parameters are always found, and gradients are reduced where they lie, so the options for those are accepted
    and change nothing.
    """

    def __init__(
        self,
        module: Module,
        device_ids: Any = None,
        output_device: Any = None,
        dim: int = 0,
        broadcast_buffers: bool = True,
        init_sync: bool = True,
        process_group: ProcessGroup | None = None,
        bucket_cap_mb: float | None = None,
        find_unused_parameters: bool = False,
        check_reduction: bool = False,
        gradient_as_bucket_view: bool = False,
        static_graph: bool = False,
        device_mesh: Any = None,
    ) -> None:
        super().__init__()
        if device_ids:
            raise ValueError(f"a module on the CPU takes no device_ids, got {device_ids}")
        if not any(parameter.requires_grad for parameter in module.parameters()):
            raise RuntimeError("DistributedDataParallel needs a module with a parameter that requires a gradient")
        self.module = module
        self.process_group = process_group if device_mesh is None else device_mesh.get_group()
        self.broadcast_buffers = broadcast_buffers
        self._group = native_group(self.process_group)
        bucket_bytes = int((25 if bucket_cap_mb is None else bucket_cap_mb) * 2**20)
        self._gradient_sync = _distributed.DataParallel(list(module.parameters()), self._group, bucket_bytes, init_sync)
        self._syncing = True
        self._buffers_differ = False
        if init_sync:
            self._share_buffers()

    @property
    def require_backward_grad_sync(self) -> bool:
        return self._syncing

    @require_backward_grad_sync.setter
    def require_backward_grad_sync(self, syncing: bool) -> None:
        self._syncing = bool(syncing)
        self._gradient_sync.set_syncing(self._syncing)

    @contextmanager
    def no_sync(self) -> Iterator[None]:
        """Within it, gradients accumulate on each rank alone. The next backward pass outside it averages the sums."""
        previous, self.require_backward_grad_sync = self._syncing, False
        try:
            yield
        finally:
            self.require_backward_grad_sync = previous

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        if self._buffers_differ:
            self._share_buffers()
        self._buffers_differ = is_grad_enabled() and self._syncing
        return self.module(*args, **kwargs)

    def _share_buffers(self) -> None:
        if self.broadcast_buffers:
            _distributed.broadcast_values(list(self.module.buffers()), self._group)
