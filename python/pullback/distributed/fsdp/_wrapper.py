"""PyTorch's older interface to sharded data parallelism."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from ..._dtypes import device
from ..._tensor import Tensor
from ...autograd import no_grad
from ...nn import Module
from ...nn.utils import clip_grad_norm_
from .._collectives import broadcast
from .._groups import ProcessGroup, _get_default_group, get_global_rank
from ..checkpoint._placing import placed_like
from ..device_mesh import DeviceMesh
from ..tensor import DTensor
from ._fully_shard import _free_slots, fully_shard

_CHILD = "_fsdp_wrapped_module"


def _unsharded_size(module: Module) -> int:
    return sum(each.numel() for each in {parameters[name] for parameters, name in _free_slots(module, set())})


def _shard_below(parent: Module, policy: Callable[..., bool], mesh: DeviceMesh, seen: set[Module]) -> None:
    if not policy(module=parent, recurse=True, nonwrapped_numel=_unsharded_size(parent)):
        return
    for child in parent.children():
        if child not in seen and not isinstance(child, FullyShardedDataParallel):
            seen.add(child)
            _shard_below(child, policy, mesh, seen)
            if policy(module=child, recurse=False, nonwrapped_numel=_unsharded_size(child)):
                fully_shard(child, mesh=mesh)


class FullyShardedDataParallel(Module):
    """Applies `fully_shard` to the modules that `auto_wrap_policy` chooses, and then to `module`.

    The parameters become DTensors, so make the optimizer afterwards. `state_dict` gives whole tensors under the names
    that `module` has for them, and all ranks must call it.
    """

    _fsdp_wrapped_module: Any

    def __init__(
        self,
        module: Module,
        process_group: ProcessGroup | None = None,
        *,
        auto_wrap_policy: Callable[..., bool] | None = None,
        device_id: Any = None,
        sync_module_states: bool = False,
        use_orig_params: bool = False,
        **others: Any,
    ) -> None:
        if refused := [name for name, value in others.items() if value is not None]:
            raise NotImplementedError(f"FullyShardedDataParallel does not support {refused[0]}; use fully_shard")
        super().__init__()
        device("cpu" if device_id is None else device_id)._available()
        group = process_group or _get_default_group()
        if sync_module_states:
            with no_grad():
                for tensor in (*module.parameters(), *module.buffers()):
                    if not isinstance(tensor, DTensor):
                        broadcast(tensor, get_global_rank(group, 0), group)
        mesh = DeviceMesh.from_group(group, "cpu")
        if auto_wrap_policy is not None:
            _shard_below(module, auto_wrap_policy, mesh, set())
        self._fsdp_wrapped_module = fully_shard(module, mesh=mesh)

    @property
    def module(self) -> Module:
        return self._fsdp_wrapped_module

    def __getattr__(self, name: str) -> Any:
        try:
            return super().__getattr__(name)
        except AttributeError:
            return getattr(super().__getattr__(_CHILD), name)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        return self.module(*args, **kwargs)

    @contextlib.contextmanager
    def no_sync(self) -> Iterator[None]:
        """Backward passes in the block accumulate gradients on each rank alone."""
        self._fsdp_wrapped_module.set_requires_gradient_sync(False)
        try:
            yield
        finally:
            self._fsdp_wrapped_module.set_requires_gradient_sync(True)

    def clip_grad_norm_(self, max_norm: float, norm_type: float = 2.0) -> Tensor:
        """Returns the norm of the whole gradient."""
        return _whole(clip_grad_norm_(self.parameters(), max_norm, norm_type))

    def state_dict(
        self, destination: dict[str, Any] | None = None, prefix: str = "", keep_vars: bool = False
    ) -> dict[str, Any]:
        state = self.module.state_dict(destination=destination, prefix=prefix, keep_vars=keep_vars)
        state.update({key: _whole(value) for key, value in state.items() if key.startswith(prefix)})
        return state

    def _load_from_state_dict(self, state_dict: dict[str, Any], prefix: str, *rest: Any) -> None:
        shards = self.module.state_dict(prefix=prefix)
        for key in [key for key in state_dict if key.startswith(prefix)]:
            value = placed_like(state_dict.pop(key), shards.get(key))
            state_dict[f"{prefix}{_CHILD}.{key.removeprefix(prefix)}"] = value
        super()._load_from_state_dict(state_dict, prefix, *rest)


def _whole(value: Any) -> Any:
    return value.full_tensor() if isinstance(value, DTensor) else value
