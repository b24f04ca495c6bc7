"""The zip archive of a `.pt` file: one folder that holds a pickle, and an entry for each storage."""

import contextlib
import io
import mmap
import struct
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from typing import IO, cast

from .. import _C, _dtypes
from ..storage import UntypedStorage
from ._files import Appender, Head
from ._pickling import Reader, with_valid_elements

_ALIGNMENT = 64
_LOCAL_HEADER_BYTES = 30
_ZIP64_FIELD_BYTES = 20
_PIECE_BYTES = 1 << 22
# The most that an entry can expand, by its method of compression.
_MOST_EXPANSION = {zipfile.ZIP_STORED: 1, zipfile.ZIP_DEFLATED: 1032}


def write(file: Appender, pickled: bytes, storages: Sequence[UntypedStorage]) -> None:
    """Writes forward only. So each checksum follows its entry, and offsets count from the start of the archive."""
    with zipfile.ZipFile(cast(IO[bytes], file), "w") as archive:
        _write_entry(archive, "data.pkl", memoryview(pickled))
        _write_entry(archive, "byteorder", memoryview(b"little"))
        for key, storage in enumerate(storages):
            _write_entry(archive, f"data/{key}", storage._buffer())
        _write_entry(archive, "version", memoryview(b"3\n"))


def _write_entry(archive: zipfile.ZipFile, name: str, data: memoryview) -> None:
    entry = zipfile.ZipInfo(f"archive/{name}")
    large = len(data) >= 1 << 30
    # An extra field pads the local header, so that mapped data is aligned.
    start = archive.start_dir + _LOCAL_HEADER_BYTES + len(entry.filename) + 4 + large * _ZIP64_FIELD_BYTES
    padding = -start % _ALIGNMENT
    entry.extra = b"FB" + struct.pack("<H", padding) + bytes(padding)
    with archive.open(entry, "w", force_zip64=large) as stream:
        stream.write(data)
    entry.extra = b""


@contextlib.contextmanager
def _reporting_damage() -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, zlib.error, struct.error, EOFError, KeyError, ValueError, NotImplementedError) as error:
        raise RuntimeError(f"load: the file is damaged, cut short or no `.pt` archive: {error}") from None


def _check_entries(entries: Sequence[zipfile.ZipInfo], length: int) -> None:
    """Refuses entries that claim more bytes than a file of this `length` can hold, before anything is allocated."""
    if sum(entry.compress_size for entry in entries) > length:
        raise ValueError("its entries are larger than the file")
    for entry in entries:
        if entry.compress_type not in _MOST_EXPANSION or entry.flag_bits & 1:
            raise ValueError(f"{entry.filename} is encrypted, or compressed by a method other than deflate")
        most = entry.compress_size * _MOST_EXPANSION[entry.compress_type]
        if not 0 <= entry.header_offset < length or entry.file_size > most:
            raise ValueError(f"{entry.filename} does not fit in the file")


def _next_archive(file: IO[bytes]) -> tuple[zipfile.ZipFile, int]:
    """The archive that starts at the file's position, and its end.

    An archive is found from its end, so this steps back over those that later saves put into the same stream.
    """
    position, end = file.tell(), file.seek(0, io.SEEK_END)
    while True:
        archive = zipfile.ZipFile(cast(IO[bytes], Head(file, end)))
        _check_entries(archive.infolist(), end)
        start = min((entry.header_offset for entry in archive.infolist()), default=position)
        if start <= position:
            return archive, end
        end = start


def open_archive(file: IO[bytes]) -> tuple[zipfile.ZipFile, str, bytes, int]:
    """The archive at the file's position, the name of its folder, its pickle, and where it ends."""
    with _reporting_damage():
        archive, end = _next_archive(file)
        if not any(entry.CRC for entry in archive.infolist()):  # PyTorch can be told to write no checksums.
            for entry in archive.infolist():
                del entry.CRC
        names = archive.namelist()
        folder = names[0].partition("/")[0] if names else ""
        pickled = archive.read(f"{folder}/data.pkl")
        order = archive.read(f"{folder}/byteorder") if f"{folder}/byteorder" in names else b"little"
    if f"{folder}/constants.pkl" in names:
        raise RuntimeError("load: this is a TorchScript archive, which Pullback does not support")
    if order != b"little":
        raise RuntimeError(f"load: the byte order of the file is {order!r}, and only little-endian is supported")
    return archive, folder, pickled, end


def read(file: IO[bytes], reader: Reader, mapped: bool) -> object:
    archive, folder, pickled, end = open_archive(file)
    memory = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_COPY)) if mapped else None

    def fetch(kind: type[UntypedStorage], key: str, count: int) -> UntypedStorage:
        with _reporting_damage():
            entry = archive.getinfo(f"{folder}/data/{key}")
            if entry.file_size != count * kind.dtype.itemsize:
                raise ValueError(f"storage {key} has {entry.file_size} bytes for {count} elements of {kind.dtype}")
            storage = None if memory is None else _mapped_entry(memory, entry, kind)
            return with_valid_elements(_copied_entry(archive, entry, kind(count))) if storage is None else storage

    with archive:
        value = reader.load(io.BytesIO(pickled), fetch)
    file.seek(end)
    return value


def _mapped_entry(memory: memoryview, entry: zipfile.ZipInfo, kind: type[UntypedStorage]) -> UntypedStorage | None:
    """A storage over the entry's bytes in the mapped file, or None if they have to be copied."""
    if entry.compress_type != zipfile.ZIP_STORED or entry.file_size == 0 or kind.dtype is _dtypes.bool:
        return None
    # Only the local header tells the lengths of its name and extra field.
    start = entry.header_offset + _LOCAL_HEADER_BYTES
    start += sum(struct.unpack_from("<HH", memory, start - 4))
    if start + entry.file_size > len(memory):
        raise EOFError(f"{entry.filename} ends early")
    if start % kind.dtype.itemsize:
        return None
    return kind._of(_C._from_buffer(memory[start : start + entry.file_size]).view(kind.dtype))


def _copied_entry(archive: zipfile.ZipFile, entry: zipfile.ZipInfo, storage: UntypedStorage) -> UntypedStorage:
    target = storage._buffer()
    with archive.open(entry) as stream:
        for start in range(0, len(target), _PIECE_BYTES):
            target[start : start + _PIECE_BYTES] = stream.read(_PIECE_BYTES)
    return storage
