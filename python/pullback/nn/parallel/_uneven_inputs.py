"""What `DistributedDataParallel` does within a `Join`."""

from typing import TYPE_CHECKING

from ..._C import _distributed
from ..._functions.creation import tensor
from ...distributed._collectives import ReduceOp, all_reduce
from ...distributed._groups import get_rank, get_world_size, native_group
from ...distributed.algorithms.join import JoinHook

if TYPE_CHECKING:
    from .distributed import DistributedDataParallel


class UnevenInputs(JoinHook):
    """Before each forward pass, the ranks that still have inputs tell the others which collectives will follow."""

    def __init__(self, model: "DistributedDataParallel", divides_by_all: bool) -> None:
        self._model, self._divides_by_all = model, divides_by_all

    def start_iteration(self, is_active: bool, shares_buffers: bool, syncs: bool) -> bool:
        """Shares the buffers if they need it. Returns whether the gradients will be averaged."""
        model = self._model
        counts = tensor([int(is_active), int(shares_buffers), int(syncs)])
        all_reduce(counts, group=model.process_group)
        active, sharing, syncing = counts.tolist()
        if sharing and model.broadcast_buffers and next(model.module.buffers(), None) is not None:
            model._share_buffers(self._highest_rank(is_active))
        model._gradient_sync().scale_averages(
            1 if self._divides_by_all else get_world_size(model.process_group) / active
        )
        return bool(syncing)

    def main_hook(self) -> None:
        if self.start_iteration(False, False, False):
            for parameter in self._model._replicated(self._model.module.named_parameters):
                parameter.grad = None
            self._model._gradient_sync().synchronize()

    def post_hook(self, is_last_joiner: bool) -> None:
        model = self._model
        model._gradient_sync().scale_averages(1)
        root = self._highest_rank(is_last_joiner)
        _distributed.broadcast_values(
            model._replicated(model.module.named_parameters), native_group(model.process_group), root
        )
        model._share_buffers(root)
        model._buffers_differ = False

    def _highest_rank(self, is_candidate: bool) -> int:
        rank = tensor(get_rank(self._model.process_group) if is_candidate else -1)
        all_reduce(rank, ReduceOp.MAX, self._model.process_group)
        return int(rank)
