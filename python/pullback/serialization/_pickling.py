"""The pickle within a `.pt` file, which refers to its storages by key."""

import dataclasses
import io
import pickle
import reprlib
from collections.abc import Callable
from typing import IO, Any

from .. import _dtypes
from .._tensor import Tensor
from ..storage import UntypedStorage
from . import _globals
from ._restricted import RestrictedUnpickler

Fetch = Callable[[type[UntypedStorage], str, int], UntypedStorage]

# Unlike the C pickler, the one in pure Python lets a subclass choose how a global is written.
_PythonPickler: Any = pickle._Pickler


class _Writing:
    """A mixin for a pickler. It writes Pullback's globals under PyTorch's names, and storages as keys."""

    memo: dict[int, Any]
    write: Callable[[bytes], object]
    memoize: Callable[[Any], None]
    storages: dict[tuple[Any, ...], tuple[str, UntypedStorage]]
    legacy: bool

    def save(self, obj: Any, save_persistent_id: bool = True) -> None:
        if id(obj) not in self.memo and (name := _globals.name_in_files(obj)):
            self.write(pickle.GLOBAL + "".join(f"{part}\n" for part in name).encode())
            self.memoize(obj)
        else:
            super().save(obj, save_persistent_id)  # type: ignore[misc]

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, Tensor) and type(obj).__reduce_ex__ is Tensor.__reduce_ex__:
            return obj._reduce_for_pickle(whole_storage=True)
        return (_globals._get_layout, (str(obj),)) if isinstance(obj, _dtypes.layout) else NotImplemented

    def persistent_id(self, obj: Any) -> tuple[Any, ...] | None:
        if not isinstance(obj, UntypedStorage):
            return None
        key, _ = self.storages.setdefault((obj.data_ptr(), obj.nbytes(), type(obj)), (str(len(self.storages)), obj))
        reference = "storage", type(obj), key, "cpu", len(obj)
        # The older format has one more field, for a storage that is a part of another.
        return (*reference, None) if self.legacy else reference


def with_valid_elements(storage: UntypedStorage) -> UntypedStorage:
    """Clamps the bytes of a storage of bools, because kernels rely on each being 0 or 1."""
    if storage.dtype is _dtypes.bool:
        storage._elements(_dtypes.uint8).clamp_(max=1)
    return storage


def dumps(obj: Any, module: Any, protocol: int, legacy: bool) -> tuple[bytes, list[UntypedStorage]]:
    """The pickle, and the storages whose keys are "0", "1" and so on."""
    file = io.BytesIO()
    base = module.Pickler if issubclass(module.Pickler, _PythonPickler) else _PythonPickler
    pickler = type("Pickler", (_Writing, base), {})(file, protocol)
    pickler.storages, pickler.legacy = {}, legacy
    pickler.dump(obj)
    return file.getvalue(), [storage for _, storage in pickler.storages.values()]


class _Trusting:
    def find_class(self, module: str, name: str) -> Any:
        own = _globals.find_own(module, name)
        return super().find_class(module, name) if own is None else own  # type: ignore[misc]


@dataclasses.dataclass
class Reader:
    """The arguments of `load`."""

    trusted: bool
    module: Any
    map_location: Any
    options: dict[str, Any]

    def load(self, file: IO[bytes], fetch: Fetch) -> Any:
        storages: dict[str, UntypedStorage] = {}

        def persistent_load(_: object, reference: Any) -> Any:
            match reference:
                case ("module", cls, *_):
                    return cls
                case ("storage", type() as kind, str(key), location, int(count), *_) if (
                    issubclass(kind, UntypedStorage) and count >= 0
                ):
                    if key not in storages:
                        storages[key] = self._placed(fetch(kind, key, count), location)
                    return kind._of(storages[key]._tensor)
            raise pickle.UnpicklingError(
                f"load: the file is damaged: {reprlib.repr(reference)} does not describe a storage"
            )

        bases = (_Trusting, self.module.Unpickler) if self.trusted else (RestrictedUnpickler,)
        return type("Unpickler", bases, {"persistent_load": persistent_load})(file, **self.options).load()

    def _placed(self, storage: UntypedStorage, location: str) -> UntypedStorage:
        place = self.map_location
        if callable(place):
            chosen = place(storage, location)
            return storage if chosen is None else chosen
        place = place.get(location) if isinstance(place, dict) else place
        if place is None or _dtypes.device(place)._available().type == "cpu":
            return storage
        return type(storage)(len(storage), device=place)
