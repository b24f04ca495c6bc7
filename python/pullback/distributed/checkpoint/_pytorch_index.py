"""`.metadata`, the pickle that describes a checkpoint of PyTorch's.

Each class that it names is read as an inert `_Record`, and each field is checked before it is used.
"""

import collections
import io
import itertools
import pickle
import reprlib
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple, NoReturn, TypeVar

from ... import _dtypes
from ...serialization._globals import find_safe
from ...serialization._restricted import RestrictedUnpickler
from .metadata import ChunkStorageMetadata, TensorProperties, TensorStorageMetadata

_NAME = ".metadata"
_NAME_WITHOUT_COLLECTIVES = "__0.metadata"
_MOST_BYTES = 256 << 20
_MOST_DIMS = 64

_T = TypeVar("_T")
Sizes = tuple[int, ...]


class Location(NamedTuple):
    """Where a value or a chunk of a tensor is, as the bytes that `torch.save` gives for it."""

    path: Path
    start: int
    end: int


class _Record:
    __slots__ = ("state",)

    def __init__(self, *arguments: object) -> None:
        """Only paths and enums have arguments, and loading needs neither."""

    def __setstate__(self, state: object) -> None:
        self.state = state


def _records(module: str, names: str) -> dict[str, Any]:
    return {f"{module}.{name}": type(name, (_Record,), {"__slots__": ()}) for name in names.split()}


_GLOBALS: dict[str, Any] = {
    **_records(
        "torch.distributed.checkpoint.metadata",
        "BytesStorageMetadata ChunkStorageMetadata Metadata MetadataIndex StorageMeta TensorProperties "
        "TensorStorageMetadata _MEM_FORMAT_ENCODING",
    ),
    **_records("torch.distributed.checkpoint.filesystem", "_StorageInfo"),
    **_records("torch.distributed._shard.sharded_tensor.metadata", "TensorProperties MEM_FORMAT_ENCODING"),
    **_records("torch.serialization", "_get_layout"),
    **_records("pathlib", "Path PosixPath PurePosixPath WindowsPath"),
    **_records("pathlib._local", "Path PosixPath PurePosixPath WindowsPath"),
    "torch.Size": lambda sizes=(): sizes,
}


class _IndexUnpickler(RestrictedUnpickler):
    def find_class(self, module: str, name: str) -> Any:
        value = _GLOBALS.get(f"{module}.{name}")
        if value is None and module == "torch":
            value = find_safe(module, name) if name in _dtype_names() else None
        if value is None:
            raise pickle.UnpicklingError(f"it names {module:.100}.{name:.100}, which is no part of such an index")
        return self._found.setdefault(id(value), value)


def _dtype_names() -> set[str]:
    supported = (value for value in vars(_dtypes).values() if isinstance(value, _dtypes.dtype))
    return {str(each).removeprefix("torch.") for each in (*supported, *_dtypes.UNSUPPORTED.values())}


def holds_pytorchs_checkpoint(folder: Path) -> bool:
    return (folder / _NAME).exists() or (folder / _NAME_WITHOUT_COLLECTIVES).exists()


def tile_exactly(chunks: Iterable[tuple[Sizes, Sizes]], shape: Sizes) -> bool:
    """Whether boxes within the shape, each given by its first and its end corner, cover each position once.

    Differencing a box along every axis leaves only its corners, with alternating signs. The boxes add up to the whole
    if all corners cancel but the origin. That takes one pass, where comparing them in pairs would not.
    """
    corners: collections.Counter[Sizes] = collections.Counter()
    for first, end in chunks:
        sides = [((a, 1), (b, -1)) if b < size else ((a, 1),) for a, b, size in zip(first, end, shape, strict=True)]
        for corner in itertools.product(*sides):
            corners[tuple(at for at, _ in corner)] += (-1) ** sum(sign < 0 for _, sign in corner)
    return {corner: count for corner, count in corners.items() if count} == {(0,) * len(shape): 1}


class Index:
    """Raises OSError for whatever is wrong with the file."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / _NAME
        whole = self._fields(self._unpickled(), "Metadata")
        self._entries = self._checked(whole.get("state_dict_metadata"), dict, "its list of entries")
        self.value_names: set[str] = set()
        self.tensor_names: set[str] = set()
        for name, entry in self._entries.items():
            is_value = isinstance(entry, _Record) and type(entry).__name__ == "BytesStorageMetadata"
            (self.value_names if is_value else self.tensor_names).add(self._checked(name, str, "a name"))
        self.planner_data = whole.get("planner_data")
        self._locations: dict[tuple[str, Sizes | None], Any] = {}
        for key, location in self._checked(whole.get("storage_data"), dict, "its list of locations").items():
            fields = self._fields(key, "MetadataIndex")
            offsets = None if fields.get("offset") is None else self._sizes(fields["offset"])
            self._locations[self._checked(fields.get("fqn"), str, "a name"), offsets] = location

    def tensor(self, name: str, with_chunks: bool = True) -> TensorStorageMetadata:
        fields = self._fields(self._entries[name], "TensorStorageMetadata")
        shape, chunks = self._sizes(fields.get("size")), []
        match getattr(fields.get("properties"), "state", None):
            case (_dtypes.dtype() | _dtypes.unsupported_dtype() as dtype, *_):
                properties = TensorProperties(dtype)
            case _:
                self.fail(f"{name!r} has no dtype")
        for chunk in self._checked(fields.get("chunks"), list, "a list of chunks") if with_chunks else ():
            box = self._fields(chunk, "ChunkStorageMetadata")
            offsets, sizes = self._sizes(box.get("offsets")), self._sizes(box.get("sizes"))
            if not len(offsets) == len(sizes) == len(shape) or (
                all(sizes) and any(a + n > size for a, n, size in zip(offsets, sizes, shape, strict=True))
            ):
                self.fail(f"a chunk of {name!r} lies outside it")
            chunks.append(ChunkStorageMetadata(_dtypes.Size(offsets), _dtypes.Size(sizes)))
        return TensorStorageMetadata(properties, _dtypes.Size(shape), chunks)

    def location(self, name: str, offsets: Sizes | None = None) -> Location:
        if (name, offsets) not in self._locations:
            self.fail(f"it does not say where {name!r} is")
        fields = self._fields(self._locations[name, offsets], "_StorageInfo")
        if fields.get("transform_descriptors"):
            raise NotImplementedError(
                f"{self._path} says that {name!r} is compressed or otherwise transformed; save it without _extensions"
            )
        file = self._checked(fields.get("relative_path"), str, "the name of a file")
        if "/" in file or "\0" in file or file in ("", ".", ".."):
            self.fail(f"{reprlib.repr(file)} is not the name of a file in its folder")
        start, length = self._sizes((fields.get("offset"), fields.get("length")))
        path = self._path.with_name(file)
        if not path.is_file():
            raise FileNotFoundError(f"{path}, which holds {name!r}, is missing or is no regular file")
        if (size := path.stat().st_size) < start + length:
            raise OSError(f"{path} is truncated: it has {size} bytes, but {name!r} ends at {start + length}")
        return Location(path, start, start + length)

    def fail(self, cause: str) -> NoReturn:
        raise OSError(f"{self._path} is damaged: {cause}")

    def _unpickled(self) -> Any:
        if not self._path.exists():
            raise NotImplementedError(
                f"PyTorch saved {self._path.parent} with use_collectives=False, which gives each rank a checkpoint of "
                "its own; save it with collectives"
            )
        if not self._path.is_file():
            self.fail("it is no regular file")
        if self._path.stat().st_size > _MOST_BYTES:
            raise OSError(f"{self._path} passes the limit of {_MOST_BYTES >> 20} MiB")
        data = self._path.read_bytes()
        if not data.startswith(pickle.PROTO):
            self.fail(f"a pickle cannot start with {data[:16]!r}")
        try:
            return _IndexUnpickler(io.BytesIO(data)).load()
        except pickle.UnpicklingError as error:
            raise OSError(f"{self._path} is damaged or is refused: {error}") from None

    def _checked(self, value: Any, kind: type[_T], what: str) -> _T:
        if type(value) is not kind:
            self.fail(f"{what} is a {type(value).__name__}")
        return value

    def _fields(self, record: Any, kind: str) -> dict[Any, Any]:
        if not isinstance(record, _Record) or type(record).__name__ != kind:
            self.fail(f"it has a {type(record).__name__} in the place of a {kind}")
        return self._checked(getattr(record, "state", None), dict, f"the state of a {kind}")

    def _sizes(self, sizes: Any) -> Sizes:
        if not isinstance(sizes, tuple | list) or len(sizes) > _MOST_DIMS:
            self.fail(f"sizes and offsets must be lists of up to {_MOST_DIMS} numbers")
        if not all(type(each) is int and 0 <= each < 1 << 63 for each in sizes):
            self.fail("its sizes and offsets must be whole numbers from 0")
        return tuple(sizes)
