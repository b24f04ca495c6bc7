"""Runs a module on tensors that have no values, and leaves it as it was."""

import contextvars
import copy
from collections.abc import Callable, Sequence
from typing import Any

from .. import _C, nn
from .._tensor import Tensor
from ..utils import _pytree as pytree
from ._signature import Signature, flatten, structure_of, tensors_in

_Role = _C._export.Role
_exporting = contextvars.ContextVar("exporting", default=False)


def is_exporting() -> bool:
    """Whether the caller is being run by `export`."""
    return _exporting.get()


def trace(
    exporter: Callable[..., Any], module: nn.Module, args: Sequence[Any], kwargs: dict[str, Any], axes: list[Any]
) -> tuple[Any, Signature]:
    known, aliases = _named_state(module)
    modes = sorted({each.training for each in module.modules()})
    signature = Signature(structure_of((args, kwargs)), aliases=aliases, modes=modes)
    leaves, spec = pytree.tree_flatten((args, kwargs))

    def flat(inputs: Sequence[Tensor]) -> list[Tensor]:
        remaining = iter(inputs)
        own_args, own_kwargs = pytree.tree_unflatten(
            (next(remaining) if isinstance(x, Tensor) else x for x in leaves), spec
        )
        result = module(*own_args, **own_kwargs)
        signature.outputs = structure_of(result)
        for leaf in pytree.tree_leaves(result):
            if leaf is not None and not isinstance(leaf, Tensor | dict):
                raise NotImplementedError(f"export: the module returns a {type(leaf).__name__}, which is no tensor")
        return list(flatten(result, signature.outputs))

    before = [(table, copy.copy(table)) for table in _tables_of(module)]
    token = _exporting.set(True)
    try:
        native = exporter(flat, tensors_in(leaves), known, axes)
    finally:
        _exporting.reset(token)
        rebound = [name for table, saved in before for name in _restore(table, saved)]
    if rebound:
        raise NotImplementedError(
            f"export: the module assigns a tensor to {rebound[0]!r}; write to it in place instead"
        )
    return native, signature


def _named_state(module: nn.Module) -> tuple[list[Any], dict[str, str]]:
    saved = module.state_dict().keys()
    first_names: dict[Tensor, str] = {}
    known, aliases = [], {}
    for name, tensor in (
        *module.named_parameters(remove_duplicate=False),
        *module.named_buffers(remove_duplicate=False),
    ):
        if first_names.setdefault(tensor, name) != name:
            aliases[name] = first_names[tensor]
            continue
        role = (
            _Role.parameter if isinstance(tensor, nn.Parameter) else _Role.buffer if name in saved else _Role.constant
        )
        known.append(_C._export.StoredTensor(name, tensor, role))
    return known, aliases


def _tables_of(module: nn.Module) -> list[Any]:
    """Where the traced code might leave a tensor: each module's attributes, and the dicts and lists among them."""
    attributes = [vars(each) for each in module.modules()]
    return attributes + [value for table in attributes for value in table.values() if isinstance(value, dict | list)]


def _restore(table: Any, saved: Any) -> list[Any]:
    """Puts a table back as it was if tracing has stored tensors in it, and returns the keys under which those were."""
    old = dict(enumerate(saved)) if isinstance(saved, list) else saved
    entries = enumerate(table) if isinstance(table, list) else table.items()
    keys = [key for key, value in entries if value is not old.get(key) and tensors_in(value)]
    if keys and isinstance(table, list):
        table[:] = saved
    elif keys:
        table.clear()
        table.update(saved)
    return keys
