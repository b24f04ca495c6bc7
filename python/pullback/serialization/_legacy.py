"""The format that PyTorch wrote before 1.6: five pickles, and then each storage after its count of elements."""

import dataclasses
import io
import pickle
from collections.abc import Sequence
from typing import IO, Any

from ..storage import UntypedStorage
from ._files import Appender
from ._pickling import Reader, with_valid_elements

MAGIC = 0x1950A86A20F9469CFC6C.to_bytes(10, "little")
_VERSION = 1001
_SYSTEM = {"protocol_version": _VERSION, "little_endian": True, "type_sizes": {"short": 2, "int": 4, "long": 4}}


def write(file: Appender, pickled: bytes, storages: Sequence[UntypedStorage]) -> None:
    for value in (int.from_bytes(MAGIC, "little"), _VERSION, _SYSTEM):
        file.write(pickle.dumps(value, 2))
    file.write(pickled)
    file.write(pickle.dumps([str(key) for key in range(len(storages))], 2))
    for storage in storages:
        file.write(len(storage).to_bytes(8, "little"))
        file.write(storage._buffer())
    file.flush()


def read(file: IO[bytes], reader: Reader) -> Any:
    storages: dict[str, UntypedStorage] = {}
    origin, unclaimed = file.tell(), file.seek(0, io.SEEK_END)
    file.seek(origin)

    def reserve(kind: type[UntypedStorage], key: str, count: int) -> UntypedStorage:
        nonlocal unclaimed
        unclaimed -= count * kind.dtype.itemsize
        if unclaimed < 0:
            raise RuntimeError(f"load: the file is damaged or cut short: it is smaller than its storage {key}")
        storages[key] = kind(count)
        storages[key]._elements().zero_()
        return storages[key]

    restricted = dataclasses.replace(reader, trusted=False)
    for _ in ("magic number", "version", "facts about the system"):
        restricted.load(file, reserve)
    # The elements come after the pickle, which needs them, and only the pickle knows their dtypes.
    start = file.tell()
    dataclasses.replace(reader, map_location=None).load(file, reserve)
    keys = restricted.load(file, reserve)
    if not isinstance(keys, list) or not all(isinstance(key, str) for key in keys) or set(keys) != set(storages):
        raise RuntimeError("load: the file is damaged: its list of storages does not fit its tensors")
    for key in keys:
        count, data = int.from_bytes(file.read(8), "little"), file.read(storages[key].nbytes())
        if count != len(storages[key]) or len(data) != storages[key].nbytes():
            raise RuntimeError(f"load: the file is damaged or cut short at storage {key}")
        storages[key]._buffer()[:] = data
        with_valid_elements(storages[key])
    end = file.tell()
    file.seek(start)
    value = reader.load(file, lambda kind, key, count: storages[key])
    file.seek(end)
    return value
