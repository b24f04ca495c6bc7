"""`save` and `load`, in the format of PyTorch's `.pt` files.

A file holds one pickle, and beside it the bytes of each storage, to which the pickle refers by key. The container is a
zip archive (`_archive`) or PyTorch's format before 1.6 (`_legacy`). So that each library reads the other's files, the
pickle calls Pullback's classes `torch.*` (`_globals`). A pickle can run any code, so by default `load` uses an
unpickler that builds only tensors and plain containers (`_restricted`).

This package builds on `Tensor` and `nn`, and is imported when `save` or `load` is first named.
"""

import contextlib
import io
import os
import pickle
import warnings
from pathlib import Path
from typing import IO, Any

from .. import _C, _pickled_names
from . import _archive, _legacy
from ._files import Appender, replacing
from ._globals import _get_layout, add_safe_globals, clear_safe_globals, get_safe_globals, safe_globals
from ._pickling import Reader, dumps

__all__ = ["add_safe_globals", "clear_safe_globals", "get_safe_globals", "load", "safe_globals", "save"]

DEFAULT_PROTOCOL = 2
FileLike = str | os.PathLike[str] | IO[bytes]
MAP_LOCATION = Any  # Libraries annotate their `map_location` with it.


def save(
    obj: object,
    f: FileLike,
    pickle_module: Any = pickle,
    pickle_protocol: int = DEFAULT_PROTOCOL,
    _use_new_zipfile_serialization: bool = True,
) -> None:
    """Writes anything that can be pickled. Tensors that share memory still do when loaded.

    A path is replaced in one step, so a failure leaves the earlier file as it was. A file object needs only `write`.
    """
    if not isinstance(f, str | os.PathLike) and not hasattr(f, "write"):
        raise AttributeError(f"save: expected a path or a file with a `write` method, got {type(f).__name__}")
    data, storages = dumps(obj, pickle_module, pickle_protocol, legacy=not _use_new_zipfile_serialization)
    write = _archive.write if _use_new_zipfile_serialization else _legacy.write
    if isinstance(f, str | os.PathLike) and not Path(f).exists() and not (folder := Path(f).resolve().parent).is_dir():
        raise RuntimeError(f"save: Parent directory {folder} does not exist")
    with replacing(Path(f)) if isinstance(f, str | os.PathLike) else contextlib.nullcontext(f) as file:
        write(Appender(file), data, storages)


def load(
    f: FileLike,
    map_location: Any = None,
    pickle_module: Any = None,
    *,
    weights_only: bool | None = None,
    mmap: bool | None = None,
    **pickle_load_args: Any,
) -> Any:
    """Reads what `save` or PyTorch wrote. Tensors go to the CPU, wherever they were, unless `map_location` says "meta".

    weights_only: builds only tensors, plain containers and the `safe_globals`. If False, the file may run any code.
    mmap: reads each part of the file when it is first used.

    A path that ends in `.safetensors` is read in that format.
    A file object is left at the end of what one `save` wrote, where the next may begin.
    """
    weights_only = _as_the_environment_forces(weights_only)
    if weights_only and pickle_module is not None:
        raise RuntimeError("load: a pickle_module cannot be restricted, so it needs weights_only=False")
    trusted = pickle_module is not None if weights_only is None else not weights_only
    reader = Reader(trusted, pickle_module or pickle, map_location, {"encoding": "utf-8", **pickle_load_args})
    if isinstance(f, str | os.PathLike):
        if Path(f).suffix == ".safetensors" and _holds_safetensors(Path(f)):
            return _read_safetensors(Path(f), map_location)
        with Path(f).open("rb") as file:
            return _read(file, reader, bool(mmap))
    if mmap:
        raise ValueError("load: mmap=True needs a path")
    if not hasattr(f, "read"):
        raise AttributeError(f"load: expected a path or a file with a `read` method, got {type(f).__name__}")
    is_seekable = hasattr(f, "seekable") and f.seekable()
    return _read(f if is_seekable else io.BytesIO(f.read()), reader, False)


def _holds_safetensors(path: Path) -> bool:
    """Such a file starts with the length of a JSON object. `save` writes its own format under any name."""
    with path.open("rb") as file:
        return file.read(9)[8:] == b"{"


def _read_safetensors(path: Path, map_location: Any) -> dict[str, Any]:
    if callable(map_location) or isinstance(map_location, dict):
        raise RuntimeError("load: for a safetensors file, map_location must be a device")
    return {name: tensor.to(map_location) for name, tensor in _C._load_safetensors(path)}


def _load_from_bytes(data: bytes) -> Any:
    """Rebuilds a storage within a plain pickle that PyTorch wrote."""
    return load(io.BytesIO(data))


def _as_the_environment_forces(weights_only: bool | None) -> bool | None:
    names = "TORCH_FORCE_WEIGHTS_ONLY_LOAD", "TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"
    restricts, trusts = (os.environ.get(name, "").lower() in ("1", "y", "yes", "true") for name in names)
    if restricts and trusts:
        raise RuntimeError(f"load: Only one of {names[0]} and {names[1]} may be set, but both are")
    if trusts and weights_only is None:
        warnings.warn(f"load: {names[1]} is set, so the file may run any code", stacklevel=3)
        return False
    return True if restricts else weights_only


def _read(file: IO[bytes], reader: Reader, mapped: bool) -> Any:
    position = file.tell()
    start = file.read(32)
    file.seek(position)
    if not start:
        raise EOFError("load: the file is empty")
    if start.startswith(b"PK"):
        return _archive.read(file, reader, mapped)
    if _legacy.MAGIC in start:
        return _legacy.read(file, reader)
    raise pickle.UnpicklingError(f"load: this is not a file that `save` wrote: it starts with {start[:16]!r}")


_pickled_names.publish_exports(__name__)
_pickled_names.publish(__name__, _get_layout)
