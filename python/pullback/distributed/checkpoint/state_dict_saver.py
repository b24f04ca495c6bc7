"""Saving a state, at once or in the background."""

import contextlib
import enum
import functools
import sys
import threading
from collections.abc import Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from ..._C import _distributed
from .. import _stage_names
from .._groups import ProcessGroup, is_initialized, native_group
from . import _values
from ._walk import Walk
from .filesystem import FileSystemReader, FileSystemWriter, _Path, _storage
from .metadata import Metadata


class AsyncCheckpointerType(enum.Enum):
    """Either way, a thread of C++ writes the checkpoint, without holding the GIL."""

    THREAD = "thread"
    PROCESS = "process"


class _SavedMetadata(Metadata):
    """Reads the folder only when asked, so that saving need not give the whole index to every rank."""

    def __init__(self, folder: _Path) -> None:
        self._folder = Path(folder).absolute()

    @functools.cached_property
    def state_dict_metadata(self) -> Any:  # type: ignore[override]
        return FileSystemReader(self._folder).read_metadata().state_dict_metadata


def _group(process_group: ProcessGroup | None, no_dist: bool, use_collectives: bool) -> Any:
    if no_dist or not is_initialized():
        return None
    if not use_collectives:
        raise NotImplementedError("use_collectives=False is not supported: the ranks agree on one index")
    return native_group(process_group)


def _contribution(state: Mapping[str, Any], writer: FileSystemWriter, copies: bool) -> tuple[Any, Exception | None]:
    """What this rank brings, and the error if it has a value that cannot be saved, which the others must hear of."""
    walk, own = Walk(state), _distributed.Contribution(writer.path, writer.overwrite)
    own.add(list(walk.tensors.items()), copies)
    own.stages = _stage_names.stages_of(walk.tensors)
    try:
        own.values = {name: _values.to_text(container[key], name) for name, (container, key) in walk.values.items()}
    except (TypeError, ValueError, RecursionError) as error:
        own.failure = str(error)
        return own, error
    return own, None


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
) -> Metadata:
    """Saves the state into a folder.

    All ranks call it. An earlier checkpoint there survives until this one is complete.
    """
    group = _group(process_group, no_dist, use_collectives)
    writer = _storage(checkpoint_id, planner, _writer, storage_writer)
    own, error = _contribution(state_dict, writer, copies=False)
    if error is not None:
        with contextlib.suppress(OSError):
            own.write(group)
        raise error
    own.write(group)
    return _SavedMetadata(writer.path)


def async_save(
    state_dict: Mapping[str, Any],
    *,
    checkpoint_id: _Path | None = None,
    storage_writer: FileSystemWriter | None = None,
    planner: Any = None,
    process_group: ProcessGroup | None = None,
    async_checkpointer_type: AsyncCheckpointerType = AsyncCheckpointerType.THREAD,
    async_stager: Any = None,
    no_dist: bool = False,
    use_collectives: bool = True,
) -> Future[Metadata]:
    """Copies this rank's parts of the state, and returns while they are saved in the background.

    The future ends once the checkpoint is committed, or has the error on all ranks. Another save to the folder, a load
    from it, and the exit of the process all come after it.
    """
    group = _group(process_group, no_dist, use_collectives)
    writer = _storage(checkpoint_id, planner, storage_writer)
    own, error = _contribution(state_dict, writer, copies=True)
    future: Future[Metadata] = Future()
    future.set_running_or_notify_cancel()
    arguments = own.write_in_background(group), future, _SavedMetadata(writer.path)
    # Python waits for this thread before it shuts down, so the future's callbacks run even then.
    threading.Thread(target=_report_end, args=arguments, name="async_save", daemon=False).start()
    if error is not None:
        raise error
    return future


def _report_end(pending: Any, future: Future[Metadata], metadata: Metadata) -> None:
    try:
        while not pending.wait(0.5):
            if not threading.main_thread().is_alive() and hasattr(sys, "last_value"):  # An exception has ended it.
                _distributed.limit_waits_for_other_ranks()
    except Exception as error:  # noqa: BLE001 - whoever waits for the result gets it
        future.set_exception(error)
    else:
        future.set_result(metadata)
