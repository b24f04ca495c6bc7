"""The unpickler of `weights_only=True`."""

import io
import pickle
import struct
import types
from typing import IO, Any, ClassVar

from .. import _dtypes, _utils
from .._compat import legacy_types
from .._tensor import Tensor
from ..storage import UntypedStorage
from . import _globals

# Unlike the C unpickler, the one in pure Python lets a subclass choose what an opcode does.
_PythonUnpickler: Any = pickle._Unpickler

# Python hashes a tuple by recursion without a guard, and visits a shared part each time that it appears.
_DEEPEST_TUPLE = 1000
_MOST_TUPLE_ELEMENTS = 1 << 28


def _check_allocation(callee: Any, arguments: Any) -> None:
    """Refuses `bytes(n)`, `Tensor(n)` and the like, which take memory that no part of the file fills."""
    if callee is _utils._rebuild_from_type_v2:
        _check_allocation(arguments[0], arguments[2])
    elif not isinstance(arguments, tuple):
        raise TypeError("the arguments of a call are not a tuple")
    elif arguments and not isinstance(arguments[0], bytes | str) and _takes_a_size(callee):
        raise pickle.UnpicklingError(f"Weights only load failed: the file makes a {callee.__name__} from a size")


def _takes_a_size(callee: Any) -> bool:
    is_storage = isinstance(callee, type) and issubclass(callee, UntypedStorage)
    return is_storage or any(callee is kind for kind in (bytes, bytearray, Tensor, *legacy_types.TYPES.values()))


class RestrictedUnpickler(_PythonUnpickler):  # type: ignore[misc]
    """Calls nothing but safe globals, and changes none of them."""

    def __init__(self, file: IO[bytes], **options: Any) -> None:
        start, end = file.tell(), file.seek(0, io.SEEK_END)
        file.seek(start)
        # `read(count)` allocates `count` bytes first, so a damaged length must not reach it.
        bounded = types.SimpleNamespace(read=lambda count: file.read(min(count, end)), readline=file.readline)
        super().__init__(bounded, **options)
        self._found: dict[int, Any] = {}
        # By id, each nested tuple's depth, its number of elements, and the tuple, kept so that its id is not reused.
        self._nested: dict[int, tuple[int, int, object]] = {}

    def find_class(self, module: str, name: str) -> Any:
        value = _globals.find_safe(module, name)
        return self._found.setdefault(id(value), value)

    def _check_call(self, callee: Any, arguments: Any) -> None:
        if id(callee) not in self._found:
            raise pickle.UnpicklingError(f"Weights only load failed: the file calls a {type(callee).__name__}")
        _check_allocation(callee, arguments)

    def _call(self) -> None:
        self._check_call(*self.stack[-2:])
        self.load_reduce()

    def _create(self) -> None:
        self._check_call(*self.stack[-2:])
        self.load_newobj()

    def _create_with_keywords(self) -> None:
        self._check_call(self.stack[-3], (*self.stack[-2], *self.stack[-1].values()))
        self.load_newobj_ex()

    def _set_state(self) -> None:
        if id(self.stack[-2]) in self._found or isinstance(self.stack[-2], _dtypes._Constant | UntypedStorage):
            raise pickle.UnpicklingError(f"Weights only load failed: the file changes {self.stack[-2]!r}")
        self.load_build()

    def _read_bytearray(self) -> None:
        self.load_binbytes8()
        self.append(bytearray(self.stack.pop()))

    def _make_tuple(self, opcode: int) -> None:
        _PythonUnpickler.dispatch[opcode](self)
        made = self.stack[-1]
        inner = [self._nested.get(id(part), (1, len(part), part)) for part in made if isinstance(part, tuple)]
        if not inner:
            return
        depth, elements = 1 + max(part[0] for part in inner), len(made) + sum(part[1] for part in inner)
        if depth > _DEEPEST_TUPLE or elements > _MOST_TUPLE_ELEMENTS:
            raise pickle.UnpicklingError(
                f"Weights only load failed: a tuple passes the limit of {_DEEPEST_TUPLE} levels or "
                f"{_MOST_TUPLE_ELEMENTS} elements"
            )
        self._nested[id(made)] = depth, elements, made

    def _refuse(self) -> None:
        raise pickle.UnpicklingError("Weights only load failed: the file has an opcode that needs weights_only=False")

    dispatch: ClassVar[dict[int, Any]] = {
        **_PythonUnpickler.dispatch,
        **dict.fromkeys(pickle.INST + pickle.OBJ + pickle.EXT1 + pickle.EXT2 + pickle.EXT4, _refuse),
        **{
            opcode: lambda self, opcode=opcode: self._make_tuple(opcode)
            for opcode in pickle.TUPLE + pickle.TUPLE1 + pickle.TUPLE2 + pickle.TUPLE3
        },
        pickle.REDUCE[0]: _call,
        pickle.NEWOBJ[0]: _create,
        pickle.NEWOBJ_EX[0]: _create_with_keywords,
        pickle.BUILD[0]: _set_state,
        pickle.BYTEARRAY8[0]: _read_bytearray,
    }

    def load(self) -> Any:
        try:
            return super().load()
        except (
            ArithmeticError,
            AttributeError,
            EOFError,
            LookupError,
            RecursionError,
            TypeError,
            ValueError,
            struct.error,
        ) as error:
            raise pickle.UnpicklingError(f"load: the pickle is damaged or cut short: {error!r:.300}") from error
