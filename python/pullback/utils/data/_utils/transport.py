"""How an answer gets from a worker to its loader. Large tensors go in a file in memory, past the socket."""

import contextlib
import functools
import io
import os
import pickle
from multiprocessing import reduction
from typing import IO, Any

from ....storage import UntypedStorage

_LARGE_BYTES = 1 << 16


def _read_storage(kind: type[UntypedStorage], count: int, offset: int, *, file: io.BufferedReader) -> UntypedStorage:
    storage = kind(count)
    file.seek(offset)
    file.readinto(storage._buffer())
    return storage


class _Packer(pickle.Pickler):
    file: IO[bytes] | None = None

    def reducer_override(self, obj: Any) -> Any:
        if not isinstance(obj, UntypedStorage) or obj.nbytes() < _LARGE_BYTES:
            return NotImplemented
        self.file = self.file or os.fdopen(os.memfd_create("pullback-batch"), "wb")
        offset = self.file.tell()
        self.file.write(obj._buffer())
        return _read_storage, (type(obj), len(obj), offset)


class _Unpacker(pickle.Unpickler):
    file: Any = None

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        return functools.partial(found, file=self.file) if found is _read_storage else found


def pack(value: Any) -> tuple[bytes, IO[bytes] | None]:
    """Takes a copy at once, as a dataset may reuse its memory."""
    data = io.BytesIO()
    packer = _Packer(data, pickle.HIGHEST_PROTOCOL)
    packer.dump(value)
    return data.getvalue(), packer.file


def send(connection: Any, data: bytes, file: IO[bytes] | None) -> None:
    connection.send((data, file is not None))
    if file is not None:
        with file:
            file.flush()
            reduction.send_handle(connection, file.fileno(), None)


def receive(connection: Any) -> tuple[bytes, IO[bytes] | None]:
    data, has_file = connection.recv()
    return data, os.fdopen(reduction.recv_handle(connection), "rb") if has_file else None


def unpack(data: bytes, file: IO[bytes] | None) -> Any:
    unpacker = _Unpacker(io.BytesIO(data))
    with file or contextlib.nullcontext() as unpacker.file:
        return unpacker.load()
