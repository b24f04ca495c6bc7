"""The files beneath `save` and `load`: one that takes a path's place, and views of a caller's stream."""

import contextlib
import io
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from .. import _C


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that replaces `path` atomically once the block has filled it. C++'s `io::Replacement` does that."""
    # A pipe, a device or a file without a name cannot be replaced, so it is written to directly.
    if path.exists() and (not path.is_file() or path.stat().st_nlink == 0):
        with path.open("wb") as file:
            yield file
        return
    with contextlib.closing(_C._Replacement(path.resolve())) as replacement:
        with os.fdopen(replacement.open(), "wb", closefd=False) as file:
            yield file
        replacement.commit()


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
