"""Checkpoints of which every rank writes its own part, and which load under any mesh and number of ranks.

A state consists of tensors, `Stateful` objects and plain values, in nested dicts, lists and tuples. This package
flattens it to dotted names, and C++ writes the files. Plain values are stored as JSON, so loading runs no code.
`state_dict` gets and sets the state of models and optimizers. It builds on `distributed.tensor`, `nn` and `optim`.
"""

import functools
import os
from collections.abc import Callable, Mapping, MutableMapping
from concurrent.futures import Future
from typing import Any

from ..._C import _distributed
from ..._tensor import Tensor
from ...optim import Optimizer
from ...utils._pytree import tree_leaves
from .. import _stage_names
from .._groups import ProcessGroup, is_initialized, native_group
from . import _optimizers, _values
from ._placing import placed_like
from .stateful import Stateful

__all__ = ["FileSystemReader", "FileSystemWriter", "async_save", "load", "save"]

_Path = str | os.PathLike[str]


class FileSystemWriter:
    """Names the folder to save in. Without `overwrite`, one that holds a checkpoint is refused."""

    def __init__(
        self,
        path: _Path,
        single_file_per_rank: bool = True,
        sync_files: bool = True,
        thread_count: int = 1,
        per_thread_copy_ahead: int = 10_000_000,
        cache_staged_state_dict: bool = False,
        overwrite: bool = True,
    ) -> None:
        self.path, self.overwrite = path, overwrite


class FileSystemReader(FileSystemWriter):
    """Names the folder to load from."""

    def __init__(self, path: _Path) -> None:
        super().__init__(path)


def _storage(checkpoint_id: _Path | None, planner: Any, *storages: FileSystemWriter | None) -> FileSystemWriter:
    given = [each for each in storages if each is not None]
    if planner is not None:
        raise NotImplementedError("checkpoint planners are not supported")
    if len(given) > 1 or not all(isinstance(each, FileSystemWriter) for each in given):
        raise TypeError(
            f"expected one FileSystemWriter or FileSystemReader, got {given}; a path goes in checkpoint_id="
        )
    if checkpoint_id is not None:
        return FileSystemWriter(checkpoint_id, overwrite=all(each.overwrite for each in given))
    if not given:
        raise ValueError("a checkpoint needs a checkpoint_id, which is its folder")
    return given[0]


class _Walk:
    """Finds the leaves of a state by their dotted names, and the objects that have to be given their state again."""

    def __init__(self, state: Any, contents: Callable[[], _optimizers.Contents] | None = None) -> None:
        """For loading, `contents` tells what the checkpoint holds."""
        self._contents = contents
        self.tensors: dict[str, Tensor] = {}
        self.values: dict[str, tuple[Any, Any]] = {}
        # The container of each value or tuple, which loading assigns to.
        self.replaced: dict[str, Any] = {}
        self.objects: list[Callable[[], object]] = []
        self._visit(state, "")

    def _visit(self, container: Any, prefix: str) -> None:
        is_optimizer = _optimizers.is_nested(container)
        if self._contents is not None and (is_optimizer or _optimizers.is_flat(container)):
            self._contents().make_room(container, prefix)
        for key, value in container.items() if isinstance(container, Mapping) else enumerate(container):
            name = f"{prefix}{key}"
            if name in self.tensors or name in self.values:
                raise ValueError(f"the state has two entries named {name!r}")
            if isinstance(value, Tensor):
                self.tensors[name] = value
            elif is_optimizer and key == "state":
                self._visit(value, name + ".")
            elif key == "param_groups" and _names_parameters(value):
                self._visit_groups(value, name)
            elif isinstance(value, Stateful):
                self._visit_object(value, name)
            elif isinstance(value, tuple) and _holds_state(value):
                self._visit_tuple(container, key, name)
            elif (isinstance(value, Mapping) and value) or (isinstance(value, list) and _holds_state(value)):
                self._visit(value, name + ".")
            else:
                self.values[name] = container, key
                self.replaced[name] = container

    def _visit_tuple(self, container: Any, key: Any, name: str) -> None:
        """Its values load into a list, from which a new tuple is made."""
        old = container[key]
        items = list(old)
        self._visit(items, name + ".")
        self.replaced[name] = container

        def rebuild() -> None:
            if any(new is not item for new, item in zip(items, old, strict=True)):
                container[key] = getattr(old, "_make", type(old))(items)

        self.objects.append(rebuild)

    def _visit_groups(self, groups: list[dict[str, Any]], name: str) -> None:
        for position, group in enumerate(groups):
            settings = {key: _optimizers.settings_of(group) for key in _optimizers.keys_of(group, position)}
            for key, own in settings.items():
                self._visit(own, f"{name}.{key}.")
            self.objects.append(functools.partial(_set_settings, group, settings))

    def _visit_object(self, value: Stateful, name: str) -> None:
        state = value.state_dict()
        self._visit(state, name + ".")
        self.objects.append(functools.partial(_restore, value, state))


def _restore(value: Stateful, state: dict[str, Any]) -> None:
    if isinstance(value, Optimizer):  # State that it did not have yet has been loaded whole.
        parameters = dict(enumerate(value._all_parameters()))
        state["state"] = {key: placed_like(own, parameters.get(key)) for key, own in state["state"].items()}
    value.load_state_dict(state)


def _set_settings(group: dict[str, Any], by_parameter: dict[str, dict[str, Any]]) -> None:
    group.update(_optimizers.common_settings(by_parameter))


def _names_parameters(groups: Any) -> bool:
    return _optimizers.are_groups(groups) and _optimizers.has_names(groups)


def _holds_state(value: Any) -> bool:
    return any(isinstance(leaf, Tensor | Stateful) for leaf in tree_leaves(value))


def save(
    state_dict: Mapping[str, Any],
    _writer: FileSystemWriter | None = None,
    *,
    checkpoint_id: _Path | None = None,
    storage_writer: FileSystemWriter | None = None,
    planner: Any = None,
    process_group: ProcessGroup | None = None,
    no_dist: bool = False,
    use_collectives: bool = True,
) -> None:
    """Saves the state into a folder.

    All ranks call it. An earlier checkpoint there survives until this one is complete.
    """
    if not use_collectives and not no_dist and is_initialized():
        raise NotImplementedError("use_collectives=False is not supported: the ranks agree on one index")
    writer, walk = _storage(checkpoint_id, planner, _writer, storage_writer), _Walk(state_dict)
    values = {name: _values.to_text(container[key], name) for name, (container, key) in walk.values.items()}
    group = None if no_dist or not is_initialized() else native_group(process_group)
    # No rank can have replaced the index before all have got here, so they agree.
    if not writer.overwrite and _distributed.holds_checkpoint(writer.path):
        raise RuntimeError(f"a checkpoint already exists in {writer.path}, and the writer has overwrite=False")
    if group is not None:
        _stage_names.check_names(walk.tensors, process_group)
    _distributed.save_checkpoint(writer.path, list(walk.tensors.items()), values, group)


def async_save(
    state_dict: Mapping[str, Any], *, async_checkpointer_type: Any = None, async_stager: Any = None, **options: Any
) -> Future[None]:
    """Saves before it returns, so it needs no checkpointer or stager."""
    save(state_dict, **options)
    done: Future[None] = Future()
    done.set_result(None)
    return done


def load(
    state_dict: dict[str, Any],
    _reader: FileSystemReader | None = None,
    *,
    checkpoint_id: _Path | None = None,
    storage_reader: FileSystemReader | None = None,
    planner: Any = None,
    process_group: ProcessGroup | None = None,
    no_dist: bool = False,
) -> None:
    """Fills the state in place: each tensor keeps its placements. It does not communicate.

    The state of an optimizer gets the entries that were saved for its parameters, whichever it had before.
    """
    folder = _storage(checkpoint_id, planner, _reader, storage_reader).path
    texts = _distributed.load_checkpoint(folder, [])
    contents = functools.cache(lambda: _optimizers.Contents(dict(_distributed.checkpoint_tensors(folder)), texts))
    walk = _Walk(state_dict, contents)
    for name, container in walk.replaced.items():
        if not isinstance(container, MutableMapping | list):
            raise TypeError(f"cannot load {name!r} into a {type(container).__name__}, which is read-only; use a dict")
    if missing := walk.values.keys() - texts.keys():
        raise RuntimeError(f"the checkpoint in {folder} has no {min(missing)!r}")
    try:  # Before any tensor changes.
        values = {name: _values.from_text(texts[name]) for name in walk.values}
    except Exception as error:  # noqa: BLE001 - NumPy's parser alone raises half a dozen kinds.
        raise RuntimeError(f"the checkpoint in {folder} has a damaged value: {error!r}") from None
    _distributed.load_checkpoint(folder, list(walk.tensors.items()))
    for name, (container, key) in walk.values.items():
        container[key] = values[name]
    for restore in walk.objects:
        restore()
