"""Modules as functions of their weights."""

from collections.abc import Mapping, Sequence
from typing import Any

from .. import _C, nn
from .._tensor import Tensor


def _plain_tensors(owner: nn.Module) -> list[tuple[str, Tensor]]:
    return [(name, value) for name, value in vars(owner).items() if isinstance(value, Tensor)]


def _named_slots(module: nn.Module) -> dict[str, tuple[nn.Module, str, Tensor | None]]:
    return {
        f"{prefix}.{name}" if prefix else name: (owner, name, tensor)
        for prefix, owner in module.named_modules(remove_duplicate=False)
        for name, tensor in (*owner._parameters.items(), *owner._buffers.items(), *_plain_tensors(owner))
    }


def _table_of(owner: nn.Module, name: str) -> dict[str, Any]:
    """Where a member is kept. Assignment would refuse a plain tensor in a parameter's place."""
    return next((table for table in (owner._parameters, owner._buffers) if name in table), vars(owner))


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
    slots = _named_slots(module)
    if tie_weights:
        by_original: dict[int, Tensor] = {}
        for name in given.keys() & slots.keys():
            if (
                slots[name][2] is not None
                and by_original.setdefault(id(slots[name][2]), given[name]) is not given[name]
            ):
                raise ValueError(
                    f"functional_call got several values for {name} and a weight tied to it; use tie_weights=False"
                )
        given |= {name: by_original[id(slot[2])] for name, slot in slots.items() if id(slot[2]) in by_original}
    missing = [
        name
        for name, slot in slots.items()
        if slot[2] is not None and name not in given and slot[1] not in vars(slot[0])
    ]
    if strict and (missing or given.keys() - slots.keys()):
        raise RuntimeError(f"Missing key(s): {missing}. Unexpected key(s): {sorted(given.keys() - slots.keys())}")

    replaced = {
        path: (_table_of(owner, name), name, old) for path, (owner, name, old) in slots.items() if path in given
    }
    try:
        for path, (table, name, _) in replaced.items():
            table[name] = given[path]
        return module(*(() if args is None else args if isinstance(args, tuple) else (args,)), **(kwargs or {}))
    finally:
        for path, (table, name, original) in replaced.items():
            # A buffer that the module has rebound goes back to the caller.
            if table[name] is not given[path] and isinstance(parameter_and_buffer_dicts, dict):
                parameter_and_buffer_dicts[path] = table[name]
            table[name] = original


def stack_module_state(models: Sequence[nn.Module]) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """The parameters and the buffers of like models, stacked along a new first axis for `vmap`."""
    if not models or any(
        type(model) is not type(models[0]) or model.training != models[0].training for model in models
    ):
        raise RuntimeError("stack_module_state: expected at least one model, all of one class and in one mode")

    def stacked(tables: list[dict[str, Any]]) -> dict[str, Tensor]:
        return {
            name: _C.ops.stack([table[name].detach() for table in tables]).requires_grad_(first.requires_grad)
            for name, first in tables[0].items()
        }

    return stacked([dict(m.named_parameters()) for m in models]), stacked([dict(m.named_buffers()) for m in models])
