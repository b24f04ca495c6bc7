"""Runs a module on tensors that have no values, and leaves it as it was."""

import contextlib
import copy
import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from .. import _C, nn
from .._compiled import exporting
from .._tensor import Tensor
from ..autograd import set_grad_enabled
from ..utils import _pytree as pytree
from ._signature import Signature, class_name, flatten, is_plain, structure_of, tensors_in

_Role = _C._export.Role
_HOW_TO_REGISTER = (
    "whose tensors cannot be told apart from its other state; register the class with "
    "torch.utils._pytree.register_pytree_node. For a cache of transformers, pass use_cache=False, or call "
    "transformers.integrations.executorch.register_dynamic_cache_export_support() first"
)


def is_exporting() -> bool:
    """Whether the caller is being run by `export`."""
    return exporting.get()


def as_module(function: Callable[..., Any]) -> nn.Module:
    """A module as it is, or one that calls the function."""
    if isinstance(function, nn.Module):
        return function
    module = nn.Module()
    vars(module)["forward"] = function
    return module


def trace(
    exporter: Callable[..., Any],
    module: nn.Module,
    args: Sequence[Any],
    kwargs: dict[str, Any],
    axes: list[Any],
    *,
    keeps_gradients: bool = True,
    forgets_assignments: bool = False,
) -> tuple[Any, Signature]:
    """Without `keeps_gradients`, the results are detached, so custom functions and hooks are no obstacle.

    With `forgets_assignments`, the module may assign tensors to its attributes, which the program will not do.
    """
    known, aliases = _named_state(module)
    modes = sorted({each.training for each in module.modules()})
    signature = Signature(structure_of((args, kwargs)), None, aliases, modes, positional_parameters(module))
    leaves, spec = pytree.tree_flatten((args, kwargs))
    for leaf in leaves:
        if not isinstance(leaf, Tensor | nn.Module) and _holds_tensors(leaf, set()):
            raise NotImplementedError(f"export: an argument is a {type(leaf).__name__}, {_HOW_TO_REGISTER}")

    def flat(inputs: Sequence[Tensor]) -> list[Tensor]:
        remaining = iter(inputs)
        own_args, own_kwargs = pytree.tree_unflatten(
            (next(remaining) if isinstance(x, Tensor) else x for x in leaves), spec
        )
        # Weights that were made in inference mode cannot be saved for a backward pass.
        with set_grad_enabled(_C.is_grad_enabled() and not any(each.tensor.is_inference() for each in known)):
            result = module(*own_args, **own_kwargs)
        for leaf in pytree.tree_leaves(result):
            if not is_plain(leaf) and not isinstance(leaf, Tensor | dict):
                advice = _HOW_TO_REGISTER if _holds_tensors(leaf, set()) else "which is no tensor"
                raise NotImplementedError(f"export: the module returns a {type(leaf).__name__}, {advice}")
        signature.outputs = structure_of(result)
        return [each if keeps_gradients else each.detach() for each in flatten(result, signature.outputs)]

    before = [(table, copy.copy(table)) for table in _tables_of(module)]
    token = exporting.set(True)
    try:
        with _noting_paths(module, signature.classes):
            native = exporter(flat, tensors_in(leaves), known, axes)
    finally:
        exporting.reset(token)
        rebound = [name for table, saved in before for name in _restore(table, saved)]
    if rebound and not forgets_assignments:
        raise NotImplementedError(
            f"export: the module assigns a tensor to {rebound[0]!r}; write to it in place instead"
        )
    return native, signature


def positional_parameters(module: nn.Module) -> list[str]:
    try:
        parameters = inspect.signature(module.forward).parameters.values()
    except ValueError:  # A function that is written in C++ may have no signature.
        return []
    return [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]


def _holds_tensors(value: Any, seen: set[int]) -> bool:
    """Whether an object has tensors among its attributes, at any depth."""
    if isinstance(value, Tensor) or id(value) in seen or callable(value) or inspect.ismodule(value):
        return isinstance(value, Tensor)
    seen.add(id(value))
    return any(_holds_tensors(each, seen) for each in pytree.tree_leaves(dict(getattr(value, "__dict__", {}))))


@contextlib.contextmanager
def _noting_paths(module: nn.Module, classes: dict[str, str]) -> Iterator[None]:
    """Tells the tracer which submodule is running, and fills `classes` for those that run."""
    running = [""]

    def enter(path: str, part: nn.Module, *_: Any) -> None:
        classes[path] = class_name(type(part))
        running.append(path)
        _C._export.set_module_path(path)

    def leave(*_: Any) -> None:
        running.pop()
        _C._export.set_module_path(running[-1])

    with contextlib.ExitStack() as hooks:
        for path, part in module.named_modules():
            hooks.callback(part.register_forward_pre_hook(functools.partial(enter, path), prepend=True).remove)
            hooks.callback(part.register_forward_hook(leave, always_call=True).remove)
        yield


def _named_state(module: nn.Module) -> tuple[list[Any], dict[str, str]]:
    saved = module.state_dict().keys()
    first_names: dict[Tensor, str] = {}
    known, aliases = [], {}
    for name, tensor in (
        *module.named_parameters(remove_duplicate=False),
        *module.named_buffers(remove_duplicate=False),
    ):
        if nn.parameter.is_lazy(tensor):
            raise RuntimeError(f"export: {name!r} is not initialised yet; call the module once first")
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
