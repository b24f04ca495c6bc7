"""The objects that name a checkpoint's folder."""

import os
from pathlib import Path
from typing import Any

from ..._C import _distributed
from ._pytorch_format import PyTorchSource
from ._pytorch_index import holds_pytorchs_checkpoint
from ._source import OwnSource, Source
from .metadata import Metadata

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

    def read_metadata(self) -> Metadata:
        """Describes the checkpoint, whether Pullback or PyTorch wrote it, without reading its tensors."""
        return _open(self.path).metadata()


def _open(folder: _Path) -> Source:
    # This first waits for the saves to the folder.
    if not _distributed.holds_checkpoint(folder) and holds_pytorchs_checkpoint(Path(folder)):
        return PyTorchSource(Path(folder))
    return OwnSource(folder)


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
