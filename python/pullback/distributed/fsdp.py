"""Data parallelism in which each rank keeps only a shard of the parameters, gradients and optimizer state."""

import functools
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from .._C import _distributed, is_grad_enabled
from .._dtypes import dtype
from .._tensor import Tensor
from ..nn import Module, Parameter
from ..utils._pytree import tree_leaves
from .device_mesh import DeviceMesh, _mesh_or_world
from .tensor import DTensor

__all__ = ["FSDPModule", "MixedPrecisionPolicy", "OffloadPolicy", "fully_shard", "register_fsdp_forward_method"]

_Slot = tuple[dict[str, Any], str]


@dataclass(frozen=True)
class MixedPrecisionPolicy:
    """Use `autocast` instead: `param_dtype` and `output_dtype` are refused, and gradients are reduced as they are."""

    param_dtype: dtype | None = None
    reduce_dtype: dtype | None = None
    output_dtype: dtype | None = None
    cast_forward_inputs: bool = True


class OffloadPolicy:
    """Everything is on the CPU already."""


def _tensors_in(value: Any) -> list[Tensor]:
    """Also looks into dataclasses and dict subclasses, in which models often return their results."""
    found = []
    for leaf in tree_leaves(value):
        if isinstance(leaf, Tensor):
            found.append(leaf)
        elif isinstance(leaf, dict) or hasattr(leaf, "__dataclass_fields__"):
            fields = (
                leaf.values() if isinstance(leaf, dict) else [getattr(leaf, name) for name in leaf.__dataclass_fields__]
            )
            found += _tensors_in(list(fields))
    return found


def _place(slots: list[_Slot], shards: list[Tensor], wholes: list[Tensor], in_use: bool) -> None:
    for (parameters, name), tensor in zip(slots, wholes if in_use else shards, strict=True):
        parameters[name] = tensor


class _Unit:
    """The parameters that one call of `fully_shard` has taken. Modules hold the whole ones only while they run."""

    def __init__(self, slots: list[_Slot], mesh: DeviceMesh, reshard: bool | None) -> None:
        self.slots, self.mesh, self.reshard = slots, mesh, reshard
        self.is_root = self.syncing = True
        self._native: Any = None
        self._identity: list[tuple[int, dtype]] = []
        self._whole_ids: set[int] = set()
        self._inputs: list[list[Tensor]] = []

    @property
    def native(self) -> Any:
        """It is made again if the shards have been replaced or converted, as `to_empty` and `double` do."""
        held = [parameters[name] for parameters, name in self.slots]
        identity = [(id(tensor), tensor.dtype) for tensor in held]
        if self._native is None or (identity != self._identity and id(held[0]) not in self._whole_ids):
            shards = list(dict.fromkeys(held))
            native = _distributed.ShardedUnit.of_shards(shards, self.mesh._native)
            whole_of = dict(zip(shards, native.wholes(), strict=True))
            native.on_use = functools.partial(_place, self.slots, held, [whole_of[shard] for shard in held])
            native.set_syncing(self.syncing)
            self._native, self._identity, self._whole_ids = native, identity, set(map(id, whole_of.values()))
        return self._native

    def before_forward(self, module: Module, args: Any, kwargs: Any) -> None:
        native = self.native
        native.release_after_forward = not self.is_root if self.reshard is None else self.reshard
        native.before_forward()
        self._inputs.append(_tensors_in((args, kwargs)))

    def after_forward(self, module: Module, args: Any, output: Any) -> None:
        if not self._inputs:
            return
        tensors = _tensors_in(output)
        self._native.after_forward(self._inputs.pop(), tensors)
        if output is not None and not tensors and is_grad_enabled():
            warnings.warn(
                f"fully_shard finds no tensor in a {type(output).__name__}, so it cannot follow gradients", stacklevel=2
            )

    def __deepcopy__(self, memo: object) -> NoReturn:
        raise TypeError("a sharded module cannot be copied; copy it before fully_shard, or copy its state_dict()")


class FSDPModule:
    """What `fully_shard` adds to a module's class."""

    _fsdp_unit: _Unit

    def _units(self, recurse: bool = True) -> list[_Unit]:
        assert isinstance(self, Module)
        modules = self.modules() if recurse else [self]
        return [each._fsdp_unit for each in modules if isinstance(each, FSDPModule)]

    def set_requires_gradient_sync(self, requires_gradient_sync: bool, *, recurse: bool = True) -> None:
        """While it is off, gradients accumulate on each rank alone, and the parameters stay whole."""
        for unit in self._units(recurse):
            unit.syncing = requires_gradient_sync
            if unit._native is not None:
                unit._native.set_syncing(requires_gradient_sync)

    def set_reshard_after_forward(self, reshard_after_forward: bool, recurse: bool = True) -> None:
        for unit in self._units(recurse):
            unit.reshard = reshard_after_forward

    def unshard(self, async_op: bool = False) -> None:
        """Gives the module its whole parameters, until `reshard` or the end of its next forward pass."""
        if self._fsdp_unit.slots:
            self._fsdp_unit.native.before_forward()

    def reshard(self) -> None:
        if (native := self._fsdp_unit._native) is not None:
            native.on_use(False)
            native.release()

    def _ignore_tuning(self, *args: Any, **kwargs: Any) -> None:
        """Accepted, and changes nothing."""

    set_is_last_backward = set_reshard_after_backward = _ignore_tuning
    set_modules_to_forward_prefetch = set_modules_to_backward_prefetch = _ignore_tuning


@functools.cache
def _sharded_class(cls: type) -> type:
    return type(f"FSDP{cls.__name__}", (FSDPModule, cls), {})


def fully_shard(
    module: Any,
    *,
    mesh: DeviceMesh | None = None,
    reshard_after_forward: bool | int | None = None,
    shard_placement_fn: Any = None,
    mp_policy: MixedPrecisionPolicy | None = None,
    offload_policy: OffloadPolicy | None = None,
    ignored_params: Iterable[Tensor] | None = None,
) -> Any:
    """Shards the rows of the parameters that no earlier call has taken. Apply it to the layers, and then to the model.

    The last dim of the mesh shards, and one before it replicates. By default all but the outermost module give up
    their whole parameters between the forward and the backward pass.
    """
    if isinstance(module, Sequence) and not isinstance(module, Module):
        options: dict[str, Any] = {"mesh": mesh, "reshard_after_forward": reshard_after_forward, "mp_policy": mp_policy}
        options |= {"shard_placement_fn": shard_placement_fn, "ignored_params": ignored_params}
        return [fully_shard(each, **options) for each in module]
    if shard_placement_fn is not None or (mp_policy and (mp_policy.param_dtype or mp_policy.output_dtype)):
        raise NotImplementedError("fully_shard supports neither shard_placement_fn nor mixed precision; use autocast")
    if isinstance(module, FSDPModule):
        raise RuntimeError("fully_shard has already been applied to this module")
    mesh = _mesh_or_world(mesh)
    slots = _free_slots(module, set(ignored_params or ()))
    for parameters, name in slots:
        parameters[name] = _shard_of(parameters[name], mesh)
    unit = _Unit(slots, mesh, None if reshard_after_forward is None else bool(reshard_after_forward))
    module.__class__ = _sharded_class(module.__class__)
    module._fsdp_unit = unit
    for each in module._units():
        each.is_root = each is unit
    if slots:
        module.register_forward_pre_hook(unit.before_forward, prepend=True, with_kwargs=True)
        module.register_forward_hook(unit.after_forward, always_call=True)
    return module


def _free_slots(module: Module, ignored: set[Tensor]) -> list[_Slot]:
    units = [each._fsdp_unit for each in module.modules() if isinstance(each, FSDPModule)]
    taken = {(id(parameters), name) for unit in units for parameters, name in unit.slots}
    return [
        (owner._parameters, name)
        for owner in module.modules()
        for name, parameter in owner._parameters.items()
        if parameter is not None and parameter not in ignored and (id(owner._parameters), name) not in taken
    ]


def _shard_of(parameter: Tensor, mesh: DeviceMesh) -> DTensor:
    """A parameter that several modules hold gets one shard, also if different calls take them."""
    if "_fsdp_shard" not in vars(parameter):
        shard = _distributed.shard_parameter(parameter, mesh._native)
        vars(parameter)["_fsdp_shard"] = Parameter(shard, parameter.requires_grad)
    return vars(parameter)["_fsdp_shard"]


def register_fsdp_forward_method(module: Module, method_name: str) -> None:
    """Makes another method of a sharded module run with the whole parameters, as `forward` does."""
    if not isinstance(module, FSDPModule) or not module._fsdp_unit.slots:
        return
    method, unit = getattr(module, method_name), module._fsdp_unit

    @functools.wraps(method)
    def with_wholes(*args: Any, **kwargs: Any) -> Any:
        output = None
        unit.before_forward(module, args, kwargs)
        try:
            return (output := method(*args, **kwargs))
        finally:
            unit.after_forward(module, args, output)

    setattr(module, method_name, with_wholes)
