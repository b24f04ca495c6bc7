"""The pickle within a `.pt` file, which refers to its storages by key."""

import dataclasses
import io
import pickle
import struct
from collections.abc import Callable
from typing import IO, Any, ClassVar

from .. import _dtypes, _utils
from .._tensor import Tensor
from ..storage import UntypedStorage
from . import _globals

Fetch = Callable[[type[UntypedStorage], str, int], UntypedStorage]

# Only the classes that are written in Python let a subclass choose how a global is written, and what an opcode does.
_PythonPickler: Any = pickle._Pickler
_PythonUnpickler: Any = pickle._Unpickler


class _Writing:
    """Goes before a pickler among the bases of a class."""

    memo: dict[int, Any]
    write: Callable[[bytes], object]
    memoize: Callable[[Any], None]
    storages: dict[tuple[Any, ...], tuple[str, UntypedStorage]]

    def save(self, obj: Any, save_persistent_id: bool = True) -> None:
        if id(obj) not in self.memo and (name := _globals.name_in_files(obj)):
            self.write(pickle.GLOBAL + "".join(f"{part}\n" for part in name).encode())
            self.memoize(obj)
        else:
            super().save(obj, save_persistent_id)  # type: ignore[misc]

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, Tensor) and type(obj).__reduce_ex__ is Tensor.__reduce_ex__:
            return _utils.reduce_tensor(obj, whole_storage=True)
        return (_utils._get_layout, (str(obj),)) if isinstance(obj, _dtypes.layout) else NotImplemented

    def persistent_id(self, obj: Any) -> tuple[Any, ...] | None:
        if not isinstance(obj, UntypedStorage):
            return None
        key, _ = self.storages.setdefault((obj.data_ptr(), obj.nbytes(), type(obj)), (str(len(self.storages)), obj))
        return "storage", type(obj), key, "cpu", len(obj)


def dumps(obj: Any, module: Any, protocol: int) -> tuple[bytes, list[UntypedStorage]]:
    """The pickle, and the storages whose keys are "0", "1" and so on."""
    file = io.BytesIO()
    base = module.Pickler if issubclass(module.Pickler, _PythonPickler) else _PythonPickler
    pickler = type("Pickler", (_Writing, base), {})(file, protocol)
    pickler.storages = {}
    pickler.dump(obj)
    return file.getvalue(), [storage for _, storage in pickler.storages.values()]


class _Restricted(_PythonUnpickler):  # type: ignore[misc]
    """Calls nothing but safe globals, and changes none of them."""

    def __init__(self, file: IO[bytes], **options: Any) -> None:
        super().__init__(file, **options)
        self._found: dict[int, Any] = {}

    def find_class(self, module: str, name: str) -> Any:
        value = _globals.find_safe(module, name)
        return self._found.setdefault(id(value), value)

    def _call(self) -> None:
        if id(self.stack[-2]) not in self._found:
            raise pickle.UnpicklingError(f"Weights only load failed: the file calls a {type(self.stack[-2]).__name__}")
        self.load_reduce()

    def _set_state(self) -> None:
        if id(self.stack[-2]) in self._found or isinstance(self.stack[-2], _dtypes._Constant | UntypedStorage):
            raise pickle.UnpicklingError(f"Weights only load failed: the file changes {self.stack[-2]!r}")
        self.load_build()

    def _refuse(self) -> None:
        raise pickle.UnpicklingError("Weights only load failed: the file has an opcode that needs weights_only=False")

    dispatch: ClassVar[dict[int, Any]] = {
        **_PythonUnpickler.dispatch,
        **dict.fromkeys(pickle.INST + pickle.OBJ + pickle.EXT1 + pickle.EXT2 + pickle.EXT4, _refuse),
        pickle.REDUCE[0]: _call,
        pickle.BUILD[0]: _set_state,
    }

    def load(self) -> Any:
        try:
            return super().load()
        except (AttributeError, EOFError, LookupError, TypeError, ValueError, struct.error) as error:
            raise pickle.UnpicklingError(f"load: the pickle is damaged or cut short: {error!r}") from error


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
                case ("storage", type() as kind, key, location, int(count), *_) if (
                    issubclass(kind, UntypedStorage) and count >= 0
                ):
                    if key not in storages:
                        storages[key] = self._placed(fetch(kind, key, count), location)
                    return kind._of(storages[key]._tensor)
            raise pickle.UnpicklingError(f"load: the file is damaged: {reference!r} does not describe a storage")

        bases = (_Trusting, self.module.Unpickler) if self.trusted else (_Restricted,)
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
