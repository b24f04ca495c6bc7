"""Loading a checkpoint into a state."""

from collections.abc import MutableMapping
from typing import Any

from .._groups import ProcessGroup
from ._walk import Walk
from .filesystem import FileSystemReader, _open, _Path, _storage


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
    """Fills the state in place, from a checkpoint of Pullback or of PyTorch. It does not communicate.

    Each tensor keeps its placements. The state of an optimizer gets the entries that were saved for its parameters,
    whichever it had before.
    """
    folder = _storage(checkpoint_id, planner, _reader, storage_reader).path
    source = _open(folder)
    walk = Walk(state_dict, source)
    for name, container in walk.replaced.items():
        if not isinstance(container, MutableMapping | list):
            raise TypeError(f"cannot load {name!r} into a {type(container).__name__}, which is read-only; use a dict")
    if missing := [name for name in walk.values if not source.has_value(name)]:
        raise RuntimeError(f"the checkpoint in {folder} has no {min(missing)!r}")
    values = {name: source.value(name) for name in walk.values}  # Before any tensor changes.
    source.fill(walk.tensors)
    for name, (container, key) in walk.values.items():
        container[key] = values[name]
    for restore in walk.objects:
        restore()
