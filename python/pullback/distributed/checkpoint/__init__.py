"""Checkpoints that every rank writes its own part of, and that load under any mesh and number of ranks.

A state is nested dicts and lists of tensors, `Stateful` objects and plain values. The last are stored as JSON, so
loading runs no code.
"""

import functools
import json
import os
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import Any

from ..._C import _distributed
from ..._tensor import Tensor
from ...utils._pytree import tree_leaves
from .._groups import ProcessGroup, is_initialized, native_group
from .stateful import Stateful

__all__ = ["FileSystemReader", "FileSystemWriter", "async_save", "load", "save"]

_Path = str | os.PathLike[str]


class FileSystemWriter:
    """Names a checkpoint's folder. Its tuning arguments change nothing."""

    def __init__(self, path: _Path, *tuning: Any, **more_tuning: Any) -> None:
        self.path = path


FileSystemReader = FileSystemWriter


def _folder(checkpoint_id: _Path | None, storage: FileSystemWriter | None, planner: Any) -> _Path:
    if planner is not None:
        raise NotImplementedError("checkpoint planners are not supported")
    if checkpoint_id is not None:
        return checkpoint_id
    if storage is None:
        raise ValueError("a checkpoint needs a checkpoint_id, which is its folder")
    return storage.path


class _Walk:
    """Finds the leaves of a state by their dotted names, and the objects that have to be given their state again."""

    def __init__(self, state: Any) -> None:
        self.tensors: dict[str, Tensor] = {}
        self.values: dict[str, tuple[Any, Any]] = {}
        self.objects: list[Callable[[], object]] = []
        self._visit(state, "")

    def _visit(self, container: Any, prefix: str) -> None:
        for key, value in container.items() if isinstance(container, Mapping) else enumerate(container):
            name = f"{prefix}{key}"
            if name in self.tensors or name in self.values:
                raise ValueError(f"the state has two entries named {name!r}")
            if isinstance(value, Tensor):
                self.tensors[name] = value
            elif key == "param_groups" and _names_parameters(value):
                self._visit_groups(value, name)
            elif isinstance(value, Stateful):
                self._visit_object(value, name)
            elif (isinstance(value, Mapping) and value) or (isinstance(value, list | tuple) and _holds_state(value)):
                self._visit(value, name + ".")
            else:
                self.values[name] = container, key

    def _visit_groups(self, groups: list[dict[str, Any]], name: str) -> None:
        """An optimizer's settings go by parameter, since pipeline stages have different groups in the same places."""
        for group in groups:
            settings = {key: value for key, value in group.items() if key not in ("params", "param_names")}
            for parameter in group["params"]:
                self._visit(settings, f"{name}.{parameter}.")
            self.objects.append(functools.partial(group.update, settings))

    def _visit_object(self, value: Stateful, name: str) -> None:
        state = value.state_dict()
        self._visit(state, name + ".")
        self.objects.append(lambda: value.load_state_dict(state))


def _names_parameters(groups: Any) -> bool:
    return isinstance(groups, list) and all(
        isinstance(group, dict) and "params" in group and all(isinstance(each, str) for each in group["params"])
        for group in groups
    )


def _holds_state(value: Any) -> bool:
    return any(isinstance(leaf, Tensor | Stateful) for leaf in tree_leaves(value))


def _encoded(value: Any, name: str) -> Any:
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | tuple):
        items = [_encoded(item, name) for item in value]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, Mapping):
        return {"dict": [_encoded(list(item), name) for item in value.items()]}
    raise TypeError(
        f"a checkpoint holds tensors, numbers, text and containers of them, but {name} has a {type(value).__name__}"
    )


def _decoded(tagged: dict[str, Any]) -> Any:
    return tuple(tagged["tuple"]) if "tuple" in tagged else dict(tagged["dict"])


def save(
    state_dict: Mapping[str, Any],
    *,
    checkpoint_id: _Path | None = None,
    storage_writer: FileSystemWriter | None = None,
    planner: Any = None,
    process_group: ProcessGroup | None = None,
    no_dist: bool = False,
) -> None:
    """All ranks call it. An earlier checkpoint in the folder stays whole until this one is."""
    folder, walk = _folder(checkpoint_id, storage_writer, planner), _Walk(state_dict)
    values = {name: json.dumps(_encoded(container[key], name)) for name, (container, key) in walk.values.items()}
    group = None if no_dist or not is_initialized() else native_group(process_group)
    _distributed.save_checkpoint(folder, list(walk.tensors.items()), values, group)


def async_save(state_dict: Mapping[str, Any], **options: Any) -> Future[None]:
    """Saves before it returns."""
    save(state_dict, **options)
    done: Future[None] = Future()
    done.set_result(None)
    return done


def load(
    state_dict: dict[str, Any],
    *,
    checkpoint_id: _Path | None = None,
    storage_reader: FileSystemReader | None = None,
    planner: Any = None,
    process_group: ProcessGroup | None = None,
    no_dist: bool = False,
) -> None:
    """Fills the state in place: each tensor keeps its placements. It does not communicate."""
    folder, walk = _folder(checkpoint_id, storage_reader, planner), _Walk(state_dict)
    texts = _distributed.load_checkpoint(folder, [])
    if missing := walk.values.keys() - texts.keys():
        raise RuntimeError(f"the checkpoint in {folder} has no {min(missing)!r}")
    try:  # Before any tensor changes.
        values = {name: json.loads(texts[name], object_hook=_decoded) for name in walk.values}
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
        raise RuntimeError(f"the checkpoint in {folder} has a damaged value: {error!r}") from None
    _distributed.load_checkpoint(folder, list(walk.tensors.items()))
    for name, (container, key) in walk.values.items():
        container[key] = values[name]
    for restore in walk.objects:
        restore()
