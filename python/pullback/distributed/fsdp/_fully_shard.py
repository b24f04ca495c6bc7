"""Shards a module in place, and gathers its parameters while it runs."""

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

from ..._C import _distributed
from ..._dtypes import dtype
from ..._parameters.gradients import clear_together
from ..._tensor import Tensor
from ...nn import Module
from ...nn.parameter import is_lazy
from ...utils import _pytree as pytree
from ..device_mesh import DeviceMesh, _mesh_or_world
from ..tensor import DTensor, Shard
from ..tensor._ties import replacement_for, same_origin

_Slot = tuple[dict[str, Any], str]


@dataclass(frozen=True)
class MixedPrecisionPolicy:
    """The dtypes of a sharded module while it runs. The shards, their gradients and the optimizer keep their own.

    The whole parameters have `param_dtype`, and so do the module's floating inputs if `cast_forward_inputs` is set.
    Gradients are reduced, and accumulate until then, in `reduce_dtype`, which is `param_dtype` by default. Floating
    outputs are converted to `output_dtype`.
    """

    param_dtype: dtype | None = None
    reduce_dtype: dtype | None = None
    output_dtype: dtype | None = None
    cast_forward_inputs: bool = True

    def __post_init__(self) -> None:
        for each in (self.param_dtype, self.reduce_dtype, self.output_dtype):
            if each is not None and not (isinstance(each, dtype) and each.is_floating_point):
                raise ValueError(f"MixedPrecisionPolicy takes floating dtypes, got {each!r}")


class OffloadPolicy:
    """Accepted, and changes nothing, because all parameters are on the CPU already."""


def _converted(value: Any, wanted: dtype | None) -> Any:
    """With its floating tensors in that dtype. A container in which none changes stays the same object."""

    def differs(leaf: Any) -> bool:
        return isinstance(leaf, Tensor) and leaf.is_floating_point() and leaf.dtype != wanted

    if wanted is None or not any(map(differs, pytree.tree_leaves(value))):
        return value
    return pytree.tree_map(lambda leaf: leaf.to(wanted) if differs(leaf) else leaf, value)


def _place(slots: list[_Slot], unsharded: list[Tensor], displaced: list[Tensor], in_use: bool) -> None:
    """Puts the unsharded parameters into their modules if `in_use`, and otherwise puts back what they `displaced`."""
    held = [parameters[name] for parameters, name in slots]
    for (parameters, name), tensor in zip(slots, unsharded if in_use else displaced, strict=True):
        parameters[name] = tensor
    displaced[:] = held if in_use else ()
    for (_, name), found, whole in zip(slots, held, unsharded, strict=True):
        if not in_use and found is not whole:
            raise RuntimeError(
                f"the sharded parameter {name!r} cannot be replaced while it is gathered; write to it in place"
            )


class _Unit:
    """The parameters that one call of `fully_shard` has sharded. Modules hold them unsharded only while running."""

    def __init__(
        self, slots: list[_Slot], mesh: DeviceMesh, reshard: bool | None, policy: MixedPrecisionPolicy
    ) -> None:
        self.slots, self.mesh, self.reshard, self.policy = slots, mesh, reshard, policy
        self.is_root = self.syncing = self.between_replicas = True
        self.divisor: float | None = None
        self.forward_prefetches: list[_Unit] = []
        self.backward_prefetches: list[_Unit] = []
        self.open_calls: list[list[Tensor]] = []  # The tensor arguments of each forward call that is running.
        self._number = _distributed.ShardedUnit.reserve_number(mesh._native)
        self._native: Any = None
        self._gradient_holders: Sequence[Tensor] = ()  # `clear_together` refers to them only weakly.
        self._identity: list[tuple[int, dtype]] = []

    @property
    def native(self) -> Any:
        """The extension's unit.

        It is made again if the shards were replaced or converted, as by `to_empty` or `double`.
        """
        if self._native is not None and self._native.is_in_use():
            return self._native
        held = [parameters[name] for parameters, name in self.slots]
        identity = [(id(tensor), tensor.dtype) for tensor in held]
        if self._native is None or identity != self._identity:
            for (_, name), tensor in zip(self.slots, held, strict=True):
                if not isinstance(tensor, DTensor):
                    raise TypeError(
                        f"the sharded parameter {name!r} has been replaced by a plain tensor; replace it before "
                        "fully_shard, or write to it in place"
                    )
            shards = list(dict.fromkeys(held))
            dtypes = self.policy.param_dtype, self.policy.reduce_dtype
            native = _distributed.ShardedUnit.of_shards(shards, self.mesh._native, self._number, *dtypes)
            unsharded_of = dict(zip(shards, native.unsharded(), strict=True))
            self._gradient_holders = native.gradient_holders()
            for (shard, whole), holder in zip(unsharded_of.items(), self._gradient_holders, strict=True):
                clear_together(shard, whole)
                clear_together(shard, holder)
            native.on_use = functools.partial(_place, self.slots, [unsharded_of[shard] for shard in held], [])
            self._native, self._identity = native, identity
            self.apply_settings()
        return self._native

    def apply_settings(self) -> None:
        if self._native is not None:
            self._native.set_syncing(self.syncing)
            self._native.set_reduction(self.divisor, self.between_replicas)

    def before_forward(self, _: Module, args: Any, kwargs: Any) -> tuple[Any, Any]:
        native = self.native
        native.release_after_forward = not self.is_root if self.reshard is None else self.reshard
        native.before_forward()
        self.open_calls.append([value for value in (*args, *kwargs.values()) if isinstance(value, Tensor)])
        for other in self.forward_prefetches:
            other.native.prefetch()
        native.set_backward_prefetches([other.native for other in self.backward_prefetches])
        wanted = self.policy.param_dtype if self.policy.cast_forward_inputs else None
        return tuple(_converted(x, wanted) for x in args), {name: _converted(x, wanted) for name, x in kwargs.items()}

    def convert_output(self, _: Module, args: Any, output: Any) -> Any:
        return _converted(output, self.policy.output_dtype)

    def after_forward(self, *_: object) -> None:
        if self.open_calls:
            self._native.after_forward(self.open_calls.pop())

    def release(self, *_: object) -> None:
        if self._native is not None:
            self._native.release()

    def __deepcopy__(self, memo: object) -> NoReturn:
        raise TypeError("a sharded module cannot be copied; copy it before fully_shard, or copy its state_dict()")


class UnshardHandle:
    """What an asynchronous `unshard` returns."""

    def __init__(self, unit: _Unit) -> None:
        self._unit: _Unit | None = unit

    def wait(self) -> None:
        """Gives the module its whole parameters, once they have arrived."""
        if self._unit is not None:
            self._unit.native.gather()
        self._unit = None


class FSDPModule:
    """What `fully_shard` adds to a module's class."""

    _fsdp_unit: _Unit

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        unit = self._fsdp_unit
        depth = len(unit.open_calls)
        try:
            return super().__call__(*args, **kwargs)  # type: ignore[misc]
        finally:
            # No forward hook runs after an interrupt.
            if len(unit.open_calls) > depth:
                unit.after_forward()

    def _units(self, recurse: bool = True) -> list[_Unit]:
        assert isinstance(self, Module)
        modules = self.modules() if recurse else [self]
        return [each._fsdp_unit for each in modules if isinstance(each, FSDPModule)]

    def set_requires_gradient_sync(self, requires_gradient_sync: bool, *, recurse: bool = True) -> None:
        """While it is off, gradients accumulate on each rank alone, and the parameters stay whole."""
        for unit in self._units(recurse):
            unit.syncing = unit.between_replicas = requires_gradient_sync
            unit.apply_settings()

    def set_requires_all_reduce(self, requires_all_reduce: bool, *, recurse: bool = True) -> None:
        """While it is off, gradients are reduced to shards, but not yet between the replicas of the mesh."""
        for unit in self._units(recurse):
            unit.between_replicas = requires_all_reduce
            unit.apply_settings()

    def set_gradient_divide_factor(self, factor: float) -> None:
        """Divides the sum of this module's own gradients by `factor`, and not by the number of ranks."""
        self._fsdp_unit.divisor = float(factor)
        self._fsdp_unit.apply_settings()

    set_reduce_scatter_divide_factor = set_gradient_divide_factor

    def set_reshard_after_forward(self, reshard_after_forward: bool, recurse: bool = True) -> None:
        for unit in self._units(recurse):
            unit.reshard = reshard_after_forward

    def unshard(self, async_op: bool = False) -> UnshardHandle | None:
        """Gives the module its whole parameters, until `reshard` or the end of its next forward pass.

        What is written to them reaches the shards, and must be the same on all ranks.
        """
        if async_op:
            self._fsdp_unit.native.prefetch()
            return UnshardHandle(self._fsdp_unit)
        self._fsdp_unit.native.gather()
        return None

    def reshard(self) -> None:
        self._fsdp_unit.release()

    def set_modules_to_forward_prefetch(self, modules: Iterable["FSDPModule"]) -> None:
        """Starts to gather the parameters of these modules whenever this one starts its forward pass."""
        self._fsdp_unit.forward_prefetches = _units_of(modules)

    def set_modules_to_backward_prefetch(self, modules: Iterable["FSDPModule"]) -> None:
        """The same for the backward pass, where these take the place of the module that comes next."""
        self._fsdp_unit.backward_prefetches = _units_of(modules)

    def _ignore_tuning(self, *args: Any, **kwargs: Any) -> None:
        """Accepted, and changes nothing."""

    set_is_last_backward = set_reshard_after_backward = set_force_sum_reduction_for_comms = _ignore_tuning


def _units_of(modules: Iterable[FSDPModule]) -> list[_Unit]:
    units = []
    for module in modules:
        if not isinstance(module, FSDPModule):
            raise ValueError(
                f"only a module that fully_shard has sharded can be prefetched, got {type(module).__name__}"
            )
        units.append(module._fsdp_unit)
    return units


@functools.cache
def _sharded_class(cls: type) -> type:
    return type(f"FSDP{cls.__name__}", (FSDPModule, cls), {})


def fully_shard(
    module: Any,
    *,
    mesh: DeviceMesh | None = None,
    reshard_after_forward: bool | int | None = None,
    shard_placement_fn: Callable[[Tensor], Shard | None] | None = None,
    mp_policy: MixedPrecisionPolicy | None = None,
    offload_policy: OffloadPolicy | None = None,
    ignored_params: Iterable[Tensor] | None = None,
) -> Any:
    """Shards the parameters that no earlier call has taken. Apply it to the layers, and then to the model.

    The last dim of the mesh shards, and one before it replicates. By default all but the outermost module give up
    their whole parameters between the forward and the backward pass. `shard_placement_fn` chooses the sharded axis of
    a parameter, which is otherwise the first.
    """
    if isinstance(module, Sequence) and not isinstance(module, Module):
        options: dict[str, Any] = {"mesh": mesh, "reshard_after_forward": reshard_after_forward, "mp_policy": mp_policy}
        options |= {"shard_placement_fn": shard_placement_fn, "ignored_params": ignored_params}
        return [fully_shard(each, **options) for each in module]
    if isinstance(module, FSDPModule):
        raise RuntimeError("fully_shard has already been applied to this module")
    mesh = _mesh_or_world(mesh)
    slots = _free_slots(module, set(ignored_params or ()))
    originals = {id(parameters[name]): parameters[name] for parameters, name in slots}
    if any(map(is_lazy, originals.values())):
        raise RuntimeError("fully_shard needs initialised parameters; run a lazy module once first")
    shards = {
        key: replacement_for(each, _distributed.shard_parameter(each, mesh._native, _axis_of(each, shard_placement_fn)))
        for key, each in originals.items()
    }
    if (untied := same_origin([*module.parameters(), *shards.values()])) is not None:
        raise RuntimeError(
            f"a tied parameter of shape {list(untied.shape)} has changed between two calls of fully_shard, or they "
            "have different meshes, so it cannot stay tied"
        )
    for parameters, name in slots:
        parameters[name] = shards[id(parameters[name])]
    reshard = None if reshard_after_forward is None else bool(reshard_after_forward)
    unit = _Unit(slots, mesh, reshard, mp_policy or MixedPrecisionPolicy())
    module.__class__ = _sharded_class(module.__class__)
    module._fsdp_unit = unit
    for each in module._units():
        each.is_root = each is unit
    module.register_forward_pre_hook(unit.before_forward, prepend=True, with_kwargs=True)
    module.register_forward_hook(unit.convert_output)
    module.register_forward_hook(unit.after_forward, always_call=True)
    module.register_state_dict_pre_hook(unit.release)
    module.register_load_state_dict_pre_hook(unit.release)
    return module


def _axis_of(parameter: Tensor, choose: Callable[[Tensor], Shard | None] | None) -> int:
    placement = choose(parameter) if choose is not None else None
    if placement is not None and not isinstance(placement, Shard):
        raise ValueError(f"shard_placement_fn must return a Shard or None, got {placement!r}")
    return 0 if placement is None else placement.dim


def _free_slots(module: Module, ignored: set[Tensor]) -> list[_Slot]:
    units = [each._fsdp_unit for each in module.modules() if isinstance(each, FSDPModule)]
    taken = {(id(parameters), name) for unit in units for parameters, name in unit.slots}
    return [
        (owner._parameters, name)
        for owner in module.modules()
        for name, parameter in owner._parameters.items()
        if parameter is not None and parameter not in ignored and (id(owner._parameters), name) not in taken
    ]


def register_fsdp_forward_method(module: Module, method_name: str) -> None:
    """Makes another method of a sharded module run with the whole parameters, as `forward` does."""
    if not isinstance(module, FSDPModule):
        return
    method, unit = getattr(module, method_name), module._fsdp_unit

    @functools.wraps(method)
    def with_unsharded(*args: Any, **kwargs: Any) -> Any:
        args, kwargs = unit.before_forward(module, args, kwargs)
        try:
            return unit.convert_output(module, args, method(*args, **kwargs))
        finally:
            unit.after_forward()

    setattr(module, method_name, with_unsharded)
