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
        self.require_backward_grad_sync = True
        self._bucket_bytes = int((25 if bucket_cap_mb is None else bucket_cap_mb) * 2**20)
        self._buffers_differ = False
        self._watch_parameters(init_sync)
        if init_sync:
            self._share_buffers()

    def _watch_parameters(self, broadcast: bool) -> None:
        parameters, group = list(self.module.parameters()), native_group(self.process_group)
        self._frozen = [parameter for parameter in parameters if not parameter.requires_grad]
        self._averager: Any = _distributed.DataParallel(parameters, group, self._bucket_bytes, broadcast)
        self._averager.note_forward(False)

    def _gradient_sync(self) -> Any:
        """It is made again for a copy, and when a parameter has been unfrozen."""
        if self._averager is None or any(parameter.requires_grad for parameter in self._frozen):
            self._watch_parameters(False)
        return self._averager

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_averager": None}

    @contextmanager
    def no_sync(self) -> Iterator[None]:
        """The gradients of forward passes within it stay on each rank, until a later pass averages the sums."""
        previous, self.require_backward_grad_sync = self.require_backward_grad_sync, False
        try:
            yield
        finally:
            self.require_backward_grad_sync = previous

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        if self._buffers_differ:
            self._share_buffers()
        self._buffers_differ = is_grad_enabled() and self.require_backward_grad_sync
        if is_grad_enabled():
            self._gradient_sync().note_forward(bool(self.require_backward_grad_sync))
        return self.module(*args, **kwargs)

    def _share_buffers(self) -> None:
        if self.broadcast_buffers:
            _distributed.broadcast_values(list(self.module.buffers()), native_group(self.process_group))
