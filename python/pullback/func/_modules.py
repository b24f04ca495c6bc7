"""Modules as functions of their weights."""

from collections.abc import Mapping, Sequence
from typing import Any

from .. import _C, nn
from .._tensor import Tensor


def _named_slots(module: nn.Module) -> dict[str, tuple[nn.Module, str, Tensor | None]]:
    return {
        f"{prefix}.{name}" if prefix else name: (owner, name, tensor)
        for prefix, owner in module.named_modules(remove_duplicate=False)
        for name, tensor in (*owner._parameters.items(), *owner._buffers.items())
    }


def _put(owner: nn.Module, name: str, tensor: Any) -> None:
    """Assignment would refuse a plain tensor in a parameter's place."""
    (owner._parameters if name in owner._parameters else owner._buffers)[name] = tensor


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
    missing = [name for name, slot in slots.items() if slot[2] is not None and name not in given]
    if strict and (missing or given.keys() - slots.keys()):
        raise RuntimeError(f"Missing key(s): {missing}. Unexpected key(s): {sorted(given.keys() - slots.keys())}")

    replaced = [(*slot, given[name]) for name, slot in slots.items() if name in given]
    try:
        for owner, name, _, tensor in replaced:
            _put(owner, name, tensor)
        return module(*(() if args is None else args if isinstance(args, tuple) else (args,)), **(kwargs or {}))
    finally:
        for owner, name, original, _ in replaced:
            _put(owner, name, original)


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
