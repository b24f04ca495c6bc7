"""The files beneath `save` and `load`: one that takes a path's place, and views of a caller's stream."""

import contextlib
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
    if path.exists() and not path.is_file():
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
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def _nameless_file(folder: Path) -> IO[bytes] | None:
    if hasattr(os, "O_TMPFILE") and _DESCRIPTORS.is_dir():
        with contextlib.suppress(OSError):
            return os.fdopen(os.open(folder, os.O_TMPFILE | os.O_WRONLY, 0o666), "wb")
    return None


class Appender:
    """Only writes forward. A file that appends or compresses offers `seek` too, but cannot change what it holds."""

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
