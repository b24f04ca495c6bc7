"""The `.distcp` files of PyTorch's checkpoints, which are `.pt` archives one after the other."""

import contextlib
import io
import itertools
import math
import pickle
import zipfile
import zlib
from collections.abc import Iterator
from typing import IO, Any, cast

from ... import _C, _dtypes
from ..._tensor import Tensor
from ...serialization import _archive, safe_globals
from ...serialization._files import Head
from ...serialization._pickling import Reader
from ...storage import UntypedStorage
from ._pytorch_index import Location, Sizes

_SLAB_BYTES = 4 << 20


def _restricted_reader() -> Reader:
    return Reader(False, pickle, None, {"encoding": "utf-8"})


@contextlib.contextmanager
def _opened(location: Location, name: str) -> Iterator[IO[bytes]]:
    """The file at the start of the archive, and as if it ended with it. Whatever fails within is blamed on the file."""
    with location.path.open("rb") as file:
        file.seek(location.start)
        try:
            if file.read(2) != b"PK":
                raise ValueError("it is damaged, or was not saved with the default serialization_format")
            file.seek(location.start)
            yield cast(IO[bytes], Head(file, location.end))
        except (
            EOFError,
            LookupError,
            OSError,
            RuntimeError,
            TypeError,
            ValueError,
            pickle.UnpicklingError,
            zipfile.BadZipFile,
            zlib.error,
        ) as error:
            # A checkpoint has no `weights_only` to pass.
            cause = str(error).removeprefix("load: ").partition(", or pass weights_only")[0]
            raise OSError(f"cannot read {name!r} from {location.path}: {cause}") from None


def read_value(location: Location, name: str) -> Any:
    with _opened(location, name) as file, safe_globals([io.BytesIO]):
        return _archive.read(file, _restricted_reader(), mapped=False)


def copy_chunk(location: Location, name: str, shape: Sizes, offsets: Sizes, target: Tensor) -> None:
    """Fills `target` with the elements that start at `offsets` in a chunk of that shape."""
    with _opened(location, name) as file:
        if not _copy_in_slabs(file, shape, offsets, target):
            file.seek(location.start)
            chunk = _archive.read(file, _restricted_reader(), mapped=False)
            _copy_overlap(_checked_chunk(chunk, shape), (0,) * len(shape), target, offsets)


def _checked_chunk(chunk: Any, shape: Sizes) -> Tensor:
    if not isinstance(chunk, Tensor) or chunk.shape != shape or chunk.layout is not _dtypes.strided:
        found = list(chunk.shape) if isinstance(chunk, Tensor) else f"a {type(chunk).__name__}"
        raise ValueError(f"it is damaged: the index lists a dense chunk of shape {list(shape)}, but it has {found}")
    return chunk


def _copy_in_slabs(file: IO[bytes], shape: Sizes, offsets: Sizes, target: Tensor) -> bool:
    """Holds a slab of the chunk at a time. That needs a chunk that fills its storage, and returns False for others."""
    archive, folder, pickled, _ = _archive.open_archive(file)
    keys = []

    def fetch(kind: type[UntypedStorage], key: str, count: int) -> UntypedStorage:
        keys.append(key)
        return kind(count, device="meta")

    with archive:
        # These flags ask for an op on the stored elements.
        if b"conj" in pickled or b"neg" in pickled:
            return False
        chunk = _checked_chunk(_restricted_reader().load(io.BytesIO(pickled), fetch), shape)
        if len(keys) != 1:
            raise ValueError(f"it is damaged: a chunk has {len(keys)} storages")
        entry = archive.getinfo(f"{folder}/data/{keys[0]}")
        order = sorted(range(len(shape)), key=chunk.stride, reverse=True)
        chunk, item = chunk.permute(order), chunk.dtype.itemsize
        if not chunk.is_contiguous() or chunk.storage_offset() != 0 or entry.file_size != chunk.numel() * item:
            return False
        # It is read to its end, where its checksum is verified.
        with archive.open(entry) as stream:
            for first, sizes in _slabs(tuple(chunk.shape), item):
                data = _C._from_buffer(memoryview(bytearray(stream.read(math.prod(sizes) * item))))
                slab = data != 0 if chunk.dtype is _dtypes.bool else data.view(chunk.dtype)
                _copy_overlap(slab.view(sizes), first, target.permute(order), tuple(offsets[i] for i in order))
    return True


def _slabs(shape: Sizes, item: int) -> Iterator[tuple[Sizes, Sizes]]:
    """Cuts a contiguous tensor into boxes, in the order of its memory. Gives the offsets and the sizes of each."""
    if not shape:
        yield (), ()
        return
    axis = next(axis for axis in range(len(shape)) if math.prod(shape[axis + 1 :]) * item <= _SLAB_BYTES)
    rest = shape[axis + 1 :]
    step = _SLAB_BYTES // (math.prod(rest) * item)
    for outer in itertools.product(*map(range, shape[:axis])):
        for row in range(0, shape[axis], step):
            yield (*outer, row, *(0 for _ in rest)), (*(1 for _ in outer), min(step, shape[axis] - row), *rest)


def _copy_overlap(source: Tensor, source_offsets: Sizes, target: Tensor, target_offsets: Sizes) -> None:
    for axis, (a, b) in enumerate(zip(source_offsets, target_offsets, strict=True)):
        first, end = max(a, b), min(a + source.size(axis), b + target.size(axis))
        if end <= first:
            return
        source, target = source.narrow(axis, first - a, end - first), target.narrow(axis, first - b, end - first)
    target.copy_(source)
