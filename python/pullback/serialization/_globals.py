"""The classes, functions and constants that a pickle names. Files call them `torch.*`."""

import collections
import functools
import importlib
import pickle
import types
from collections.abc import Iterable
from typing import Any

from .. import _C, _dtypes, _utils, nn, storage
from .._compat import legacy_types
from .._tensor import Tensor
from ..torch_version import TorchVersion

_PYTHON_2_MODULES = {"__builtin__": "builtins", "copy_reg": "copyreg"}
_added: list[Any] = []


def name_in_files(value: Any) -> tuple[str, str] | None:
    """The module and name for one of Pullback's own globals, and None for any other value."""
    if isinstance(value, _dtypes.dtype | _dtypes.memory_format):
        return "torch", value._name
    if type(value) is type(_C.ops.add):
        return "torch.nn.functional" if vars(nn.functional).get(value.__name__) is value else "torch", value.__name__
    is_global = isinstance(value, type | types.FunctionType) and "." not in value.__qualname__
    if is_global and str(value.__module__).partition(".")[0] == "pullback":
        return "torch" + value.__module__.removeprefix("pullback"), value.__name__
    return None


def _get_layout(name: str) -> _dtypes.layout:
    for layout in (_dtypes.strided, _dtypes.sparse_coo, _dtypes.sparse_csr):
        if name == str(layout):
            return layout
    raise NotImplementedError(f"Pullback does not support the layout {name}")


def _full_name(value: Any) -> str:
    return ".".join(name_in_files(value) or (value.__module__, value.__qualname__))


def _latin1(text: str, encoding: str) -> bytes:
    """How protocol 2 writes bytes. Any other encoding would import a codec."""
    if encoding != "latin1":
        raise pickle.UnpicklingError(f"load: expected bytes in latin1, got {encoding!r}")
    return text.encode("latin1")


@functools.cache
def _always_safe() -> dict[str, Any]:
    values = [
        *(collections.OrderedDict, collections.Counter, dict, set, frozenset, complex, bytes, bytearray),
        *(Tensor, nn.Parameter, _dtypes.Size, _dtypes.device, TorchVersion, _get_layout),
        *(storage.UntypedStorage, *storage._TYPED.values(), *legacy_types.TYPES.values()),
        *(value for value in vars(_dtypes).values() if isinstance(value, _dtypes.dtype)),
        *_dtypes.UNSUPPORTED.values(),
        *(value for name, value in vars(_utils).items() if name.startswith("_rebuild_")),
    ]
    return {_full_name(value): value for value in values} | {"_codecs.encode": _latin1}


def find_safe(module: str, name: str) -> Any:
    """Looks among the safe globals alone, and imports nothing."""
    full = f"{_PYTHON_2_MODULES.get(module, module)}.{name}"
    if full in _always_safe():
        return _always_safe()[full]
    for entry in _added:
        value, known_as = entry if isinstance(entry, tuple) else (entry, _full_name(entry))
        # Pullback and PyTorch may define a class in different modules.
        if known_as == full or (known_as.endswith(f".{name}") and _is_torch(known_as) and _is_torch(module)):
            return value
    raise pickle.UnpicklingError(
        f"Weights only load failed: the file needs {full}, which weights_only=True does not allow. If you trust it, "
        f"allow it with `torch.serialization.safe_globals([{name}])` or `add_safe_globals`, or pass "
        "weights_only=False, with which the file can run any code"
    )


def _is_torch(name: str) -> bool:
    return name.partition(".")[0] == "torch"


def find_own(module: str, name: str) -> Any:
    """Pullback's counterpart of a global of `torch`, and None for a global of any other package."""
    if not _is_torch(module):
        return None
    if f"{module}.{name}" in _always_safe():
        return _always_safe()[f"{module}.{name}"]
    module = {"torch._C._nn": "torch.nn.functional"}.get(module, module)
    real = "pullback" + module.removeprefix("torch")
    while True:
        try:
            return functools.reduce(getattr, name.split("."), importlib.import_module(real))
        except (ImportError, AttributeError):
            # PyTorch may define the name in a submodule that Pullback lacks, so try the package above.
            if "." not in real:
                raise
            real = real.rpartition(".")[0]


def add_safe_globals(safe_globals: Iterable[Any]) -> None:
    """Lets `load` build these classes and call these functions. An entry may be (value, "its.name.in.files")."""
    _added.extend(entry for entry in safe_globals if entry not in _added)


def get_safe_globals() -> list[Any]:
    """What `add_safe_globals` has allowed `load` to build."""
    return list(_added)


def clear_safe_globals() -> None:
    """Withdraws all that `add_safe_globals` has allowed."""
    _added.clear()


class safe_globals:
    """`add_safe_globals` for the length of a block."""

    def __init__(self, safe_globals: Iterable[Any]) -> None:
        self.safe_globals = list(safe_globals)

    def __enter__(self) -> None:
        _added.extend(self.safe_globals)

    def __exit__(self, *exception: object) -> None:
        for entry in self.safe_globals:
            if entry in _added:
                _added.remove(entry)
