"""Modules as functions of their weights."""

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

from .. import _C, nn
from .._parameters import substitutes
from .._tensor import Tensor


class _Slot(NamedTuple):
    """Where a module keeps a tensor. Writing there bypasses assignment, which refuses a plain tensor as a parameter."""

    table: dict[str, Any]
    name: str
    original: Any


def _slot_of(owner: nn.Module, name: str) -> _Slot:
    table = next((table for table in (owner._parameters, owner._buffers) if name in table), vars(owner))
    return _Slot(table, name, table.get(name))


def _tensor_slots(module: nn.Module) -> dict[str, _Slot]:
    """The parameters, buffers and plain tensor attributes, under every path that reaches them."""
    return {
        f"{prefix}.{name}" if prefix else name: _slot_of(owner, name)
        for prefix, owner in module.named_modules(remove_duplicate=False)
        for name, value in (vars(owner) | owner._parameters | owner._buffers).items()
        if isinstance(value, Tensor)
    }


def _vacant_slot(module: nn.Module, path: str) -> _Slot:
    """For a name that holds no tensor now."""
    owner, _, name = path.rpartition(".")
    slot = _slot_of(module.get_submodule(owner), name)
    if slot.original is not None:
        raise TypeError(f"functional_call: {path} is a {type(slot.original).__name__}, which no tensor can replace")
    return slot


def _with_ties(given: dict[str, Tensor], slots: dict[str, _Slot]) -> dict[str, Tensor]:
    by_original: dict[int, Tensor] = {}
    for path in given.keys() & slots.keys():
        if by_original.setdefault(id(slots[path].original), given[path]) is not given[path]:
            raise ValueError(
                f"functional_call got several values for {path} and a weight tied to it; use tie_weights=False"
            )
    tied = {path: by_original[id(slot.original)] for path, slot in slots.items() if id(slot.original) in by_original}
    return given | tied


def _check_names(module: nn.Module, given: dict[str, Tensor]) -> None:
    own = dict(module.named_parameters(remove_duplicate=False)) | dict(module.named_buffers(remove_duplicate=False))
    if own.keys() != given.keys():
        raise RuntimeError(
            f"functional_call: Missing key(s): {sorted(own.keys() - given.keys())}. "
            f"Unexpected key(s): {sorted(given.keys() - own.keys())}"
        )


def _plan(
    module: nn.Module, given: dict[str, Tensor], tie_weights: bool, strict: bool
) -> tuple[dict[str, Tensor], dict[str, _Slot]]:
    """The tensor for each path that is to be replaced, and its slot."""
    slots = _tensor_slots(module)
    if tie_weights:
        given = _with_ties(given, slots)
    if strict:
        _check_names(module, given)
    return given, {path: slots.get(path) or _vacant_slot(module, path) for path in given}


def _applied(given: dict[str, Tensor], slots: dict[str, _Slot]) -> AbstractContextManager[Any]:
    return substitutes.applied([(table, name, given[path]) for path, (table, name, _) in slots.items()])


def functional_call(
    module: nn.Module,
    parameter_and_buffer_dicts: Mapping[str, Tensor] | Sequence[Mapping[str, Tensor]],
    args: Any = None,
    kwargs: dict[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """Calls `module` with the given tensors in place of its parameters and buffers of the same names.

    With `tie_weights`, a replacement serves every name of a shared weight. With `strict`, the names must be exactly
    the module's.
    """
    tables = (
        [parameter_and_buffer_dicts] if isinstance(parameter_and_buffer_dicts, Mapping) else parameter_and_buffer_dicts
    )
    given = {name: tensor for table in tables for name, tensor in table.items()}
    if len(given) < sum(len(table) for table in tables):
        raise ValueError("functional_call: a name appears in more than one of the dictionaries")
    given, replaced = _plan(module, given, tie_weights, strict)
    if not isinstance(args, tuple):
        args = () if args is None else (args,)
    with _applied(given, replaced):
        try:
            return module(*args, **(kwargs or {}))
        finally:
            for path, (table, name, original) in replaced.items():
                # A buffer that the module has rebound goes back to the caller.
                last = table.get(name, original)
                if last is not given[path] and last is not original and isinstance(parameter_and_buffer_dicts, dict):
                    parameter_and_buffer_dicts[path] = last


def stack_module_state(models: Sequence[nn.Module]) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """The parameters and the buffers of like models, stacked along a new first axis for `vmap`."""
    if not models or any(
        type(model) is not type(models[0]) or model.training != models[0].training for model in models
    ):
        raise RuntimeError("stack_module_state: expected at least one model, all of one class and in one mode")

    def stacked(tables: list[dict[str, Any]]) -> dict[str, Tensor]:
        if any(table.keys() != tables[0].keys() for table in tables):
            raise RuntimeError("stack_module_state: the models' parameters and buffers must have the same names")
        for name, first in tables[0].items():
            if any(table[name].requires_grad != first.requires_grad for table in tables):
                raise RuntimeError(f"stack_module_state: {name} must have the same requires_grad in all the models")
        return {
            name: _C.ops.stack([table[name].detach() for table in tables]).requires_grad_(first.requires_grad)
            for name, first in tables[0].items()
        }

    return stacked([dict(m.named_parameters()) for m in models]), stacked([dict(m.named_buffers()) for m in models])


def replace_all_batch_norm_modules_(root: nn.Module) -> nn.Module:
    """Takes the running statistics away from each batch norm, as `vmap` cannot update them."""
    for module in root.modules():
        if isinstance(module, nn.modules.batchnorm._BatchNorm):
            module.running_mean = module.running_var = module.num_batches_tracked = None
            module.track_running_stats = False
    return root
