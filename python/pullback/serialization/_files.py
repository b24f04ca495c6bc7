"""The files beneath `save` and `load`: one that takes a path's place, and views of a caller's stream."""

import contextlib
import fcntl
import io
import os
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

_DESCRIPTORS = Path("/proc/self/fd")


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that becomes `path` once the block has filled it.

    Where the file system allows, it has no name until then, so a killed process leaves nothing behind.
    """
    if path.exists() and (not path.is_file() or path.stat().st_nlink == 0):
        with path.open("wb") as file:
            yield file
        return
    path = path.resolve()
    if not path.parent.is_dir():
        raise RuntimeError(f"save: Parent directory {path.parent} does not exist")
    temporary = path.with_name(f".{path.name[:50]}.{os.urandom(6).hex()}.tmp")
    nameless = _nameless_file(path.parent)
    try:
        with nameless or temporary.open("xb") as file:
            source = _DESCRIPTORS / str(file.fileno()) if nameless else temporary
            if path.exists():
                shutil.copymode(path, source)
            yield file
            file.flush()
            os.fsync(file.fileno())
            if nameless:
                # The path is absolute. `src_dir_fd` only makes Python call `linkat`, which follows the link.
                os.link(source, temporary, src_dir_fd=file.fileno(), follow_symlinks=True)
        _put_in_place(temporary, path)
    finally:
        temporary.unlink(missing_ok=True)


def _put_in_place(filled: Path, path: Path) -> None:
    """Renaming would leave a program that holds `path` open, as it does a temporary file, with the earlier contents."""
    if path.exists() and path.stat().st_size == 0:  # Another process may hold it, and there is nothing to lose.
        _copy_over(filled, path)
    elif path.exists() and _is_open_for_writing(path) and not _is_mapped(path):
        # The new file stands in under the name while the held one is filled, so the name always leads to a whole file.
        held = filled.with_suffix(".held.tmp")
        held.hardlink_to(path)
        try:
            filled.replace(path)
            _copy_over(path, held)
            held.replace(path)
        finally:
            held.unlink(missing_ok=True)
    else:
        filled.replace(path)


def _copy_over(source: Path, target: Path) -> None:
    shutil.copyfile(source, target)
    with target.open("rb") as file:
        os.fsync(file.fileno())


def _is_open_for_writing(path: Path) -> bool:
    """By this process."""
    for descriptor in _DESCRIPTORS.glob("*"):
        with contextlib.suppress(OSError):  # It has been closed meanwhile.
            if descriptor.samefile(path) and fcntl.fcntl(int(descriptor.name), fcntl.F_GETFL) & os.O_ACCMODE:
                return True
    return False


def _is_mapped(path: Path) -> bool:
    """Tensors that were loaded with `mmap` would change with the file."""
    return b" %b\n" % bytes(path) in _DESCRIPTORS.with_name("maps").read_bytes()


def _nameless_file(folder: Path) -> IO[bytes] | None:
    if hasattr(os, "O_TMPFILE") and _DESCRIPTORS.is_dir():
        with contextlib.suppress(OSError):
            return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb")
    return None


class Appender:
    """Wraps a file so that only `write` is used. One that appends or compresses has `seek` too, but cannot rewrite."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def write(self, data: bytes | memoryview) -> int:
        if not isinstance(self._file, io.RawIOBase):
            self._file.write(data)
            return len(data)
        # An unbuffered file may take only a part.
        rest = memoryview(data)
        while rest:
            if not (count := self._file.write(rest)):
                raise BlockingIOError(f"save: the file does not take the last {len(rest)} bytes; use one that blocks")
            rest = rest[count:]
        return len(data)

    def flush(self) -> None:
        if hasattr(self._file, "flush"):
            self._file.flush()


class Head:
    """Reads a file as if it stopped at `end`."""

    def __init__(self, file: IO[bytes], end: int) -> None:
        self._file, self._end = file, end

    def __getattr__(self, name: str) -> Any:
        return getattr(self._file, name)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._file.seek(max(self._end + offset, 0)) if whence == io.SEEK_END else self._file.seek(offset, whence)

    def read(self, count: int = -1) -> bytes:
        left = max(self._end - self._file.tell(), 0)
        return self._file.read(left if count < 0 else min(count, left))
