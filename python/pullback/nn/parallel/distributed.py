"""A module whose gradients are averaged over ranks."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from ..._C import _distributed, is_grad_enabled
from ..._tensor import Tensor
from ...distributed._groups import ProcessGroup, native_group
from ...distributed._hooked_buckets import CommunicationHook, HookedBuckets
from ...distributed.algorithms.join import Join, Joinable, JoinHook
from ..modules import Module
from ..parameter import is_lazy
from ._uneven_inputs import UnevenInputs


class _Reducer:
    """What Lightning tells PyTorch's reducer of a backward pass within `forward`. Pullback's sees that pass itself."""

    def prepare_for_backward(self, _outputs: object = None, /) -> None:
        pass

    _rebuild_buckets = _delay_all_reduce = prepare_for_backward


class DistributedDataParallel(Module, Joinable):
    """Gives every rank the first rank's parameters, and averages their gradients during each backward pass.

    Unused parameters are always found, and gradients are reduced in place, so `find_unused_parameters` and
    `gradient_as_bucket_view` change nothing. Parameters and buffers that the module names in
    `_ddp_params_and_buffers_to_ignore` are not synchronised.
    """

    _comm_hook: tuple[CommunicationHook, Any] | None = None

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
        if any(map(is_lazy, (*module.parameters(), *module.buffers()))):
            raise RuntimeError("DistributedDataParallel needs initialised parameters; run a lazy module once first")
        if device_mesh is not None and process_group is not None:
            raise RuntimeError("DistributedDataParallel takes a process_group or a device_mesh, not both")
        if not any(parameter.requires_grad for parameter in module.parameters()):
            raise RuntimeError("DistributedDataParallel needs a module with a parameter that requires a gradient")
        self.module = module
        self.process_group = process_group if device_mesh is None else device_mesh.get_group()
        self.broadcast_buffers = broadcast_buffers
        self.parameters_to_ignore = set(getattr(module, "_ddp_params_and_buffers_to_ignore", ()))
        self.require_backward_grad_sync = True
        self.find_unused_parameters, self.static_graph, self.reducer = find_unused_parameters, static_graph, _Reducer()
        self._bucket_bytes = int((25 if bucket_cap_mb is None else bucket_cap_mb) * 2**20)
        self._buffers_differ = False
        self._watch(self._replicated(module.named_parameters), init_sync)
        if init_sync:
            self._share_buffers()

    @staticmethod
    def _set_params_and_buffers_to_ignore_for_model(
        module: Module, params_and_buffers_to_ignore: Iterable[str]
    ) -> None:
        vars(module)["_ddp_params_and_buffers_to_ignore"] = list(params_and_buffers_to_ignore)

    def _replicated(self, named: Callable[..., Iterable[tuple[str, Tensor]]]) -> list[Tensor]:
        """A tensor with several names is ignored under any of them."""
        pairs = list(named(remove_duplicate=False))
        ignored = {id(tensor) for name, tensor in pairs if name in getattr(self, "parameters_to_ignore", ())}
        return list({id(tensor): tensor for _, tensor in pairs if id(tensor) not in ignored}.values())

    def _watch(self, parameters: list[Tensor], broadcast: bool) -> None:
        self._averager: Any = None
        self._watched = {id(each): each for each in parameters if each.requires_grad}
        self._averager = _distributed.DataParallel(
            parameters, native_group(self.process_group), self._bucket_bytes, broadcast
        )
        self._averager.sync_only_after_run()
        self._attach_hook()

    def _attach_hook(self) -> None:
        if self._comm_hook is not None:
            buckets = HookedBuckets(self._watched.values(), self._bucket_bytes, self.process_group, *self._comm_hook)
            self._averager.reduce_with(buckets.reduce)

    def register_comm_hook(self, state: Any, hook: CommunicationHook) -> None:
        """Has `hook(state, bucket)` combine the ranks' gradients, which are then no longer averaged otherwise.

        It gets each `GradBucket` in turn when the backward pass ends, and returns a future of the bucket's new buffer.
        """
        if not callable(hook):
            raise TypeError(f"register_comm_hook: the hook must be callable, got {type(hook).__name__}")
        if self._comm_hook is not None:
            raise RuntimeError("register_comm_hook can only be called once")
        self._gradient_sync()
        self._comm_hook = hook, state
        self._attach_hook()

    def _gradient_sync(self) -> Any:
        """The extension's reducer. It is made again for a copy, and when a parameter is unfrozen, added or replaced."""
        # What `functional_call` has put in a parameter's place may have a history, and then keeps no gradient.
        parameters = [each for each in self._replicated(self.module.named_parameters) if each.is_leaf]
        if self._averager is None or any(each.requires_grad and id(each) not in self._watched for each in parameters):
            self._watch(parameters, False)
        return self._averager

    def _get_ddp_logging_data(self) -> dict[str, Any]:
        return {"module_name": type(self.module).__name__, "world_size": native_group(self.process_group).size()}

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_averager": None, "_join": None, "_uneven_inputs": None}

    @contextmanager
    def no_sync(self) -> Iterator[None]:
        """The gradients of forward passes within it stay on each rank, until a later pass averages the sums."""
        previous, self.require_backward_grad_sync = self.require_backward_grad_sync, False
        try:
            yield
        finally:
            self.require_backward_grad_sync = previous

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        syncs = is_grad_enabled() and bool(self.require_backward_grad_sync)
        if self._join is not None:
            Join.notify_join_context(self)
            self._uneven_inputs.start_iteration(True, self._buffers_differ, syncs)
        elif self._buffers_differ:
            self._share_buffers()
        self._buffers_differ = syncs
        if not is_grad_enabled():
            return self.module(*args, **kwargs)
        return self._gradient_sync().run(syncs, self.module, args, kwargs)

    def join(
        self, divide_by_initial_world_size: bool = True, enable: bool = True, throw_on_early_termination: bool = False
    ) -> Join:
        """A context for a loop over which the ranks have different numbers of batches.

        A rank that has run out counts with gradients of zero, or not at all without `divide_by_initial_world_size`. At
        the end, all ranks get the model of one that has trained longest.
        """
        return Join(
            [self], enable, throw_on_early_termination, divide_by_initial_world_size=divide_by_initial_world_size
        )

    def join_hook(self, **kwargs: Any) -> JoinHook:
        self._uneven_inputs = UnevenInputs(self, kwargs.get("divide_by_initial_world_size", True))
        return self._uneven_inputs

    @property
    def join_device(self) -> Any:
        return next(self.module.parameters()).device

    @property
    def join_process_group(self) -> Any:
        return self.process_group

    def _share_buffers(self, root: int = 0) -> None:
        if self.broadcast_buffers:
            _distributed.broadcast_values(
                self._replicated(self.module.named_buffers), native_group(self.process_group), root
            )
