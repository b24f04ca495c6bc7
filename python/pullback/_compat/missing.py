"""What happens when a program asks one of the package's modules for a name that it does not have."""

import contextlib
import functools
import importlib
import importlib.util
import opcode
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any

from .. import _pickled_names
from . import unsupported
from .unsupported import WHERE


def _look_up(path: str, module: ModuleType, own: Callable[[str], Any] | None, name: str) -> Any:
    """The `__getattr__` of a module.

    It tries the module's `own` function, a submodule, a stand-in for an unsupported name, and a name that has moved. If
    all fail, the error says where to find what Pullback covers.
    """
    if own is not None:
        with contextlib.suppress(AttributeError):
            found = own(name)
            cover_loaded_modules()
            return found
    full = f"{path}.{name}"
    if name == "__path__" and unsupported.has_modules_below(path):
        return []  # Only a package can have modules imported from it.
    if name.isidentifier() and (name == "__future__" or not name.startswith("__")):
        if getattr(module, "__path__", None) and importlib.util.find_spec(full):
            submodule = importlib.import_module(full)
            cover_loaded_modules()
            return submodule
        if (stand_in := unsupported.stand_in(full)) is not None:
            setattr(module, name, stand_in)
            cover_loaded_modules()
            return stand_in
        with contextlib.suppress(AttributeError):
            return _pickled_names.find_moved(path, name)
    message = f"module {path!r} has no attribute {name!r}: {WHERE}"
    # `from module import name` replaces an AttributeError's message with its own, but lets an ImportError through.
    caller = sys._getframe(1)
    if caller.f_code.co_code[caller.f_lasti] == opcode.opmap["IMPORT_FROM"]:
        raise ImportError(message, name=path)
    raise AttributeError(message, name=name, obj=module)


def cover_loaded_modules() -> None:
    """Installs `_look_up` as the `__getattr__` of each of the package's modules that has been imported so far."""
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] == "pullback" and (
            not name.startswith("pullback._C.") or unsupported.has_module(name)
        ):
            own = vars(module).get("__getattr__")
            if not isinstance(own, functools.partial):
                # Under `pullback run`, the package's `__name__` is "torch".
                real = name if name == "pullback" else module.__name__
                vars(module)["__getattr__"] = functools.partial(_look_up, real, module, own)


def annotate(error: BaseException) -> None:
    """If the error is about a missing attribute of one of the package's classes, adds where to find what is covered.

    The classes do not say that themselves, because a `__getattr__` would slow down the look-up of every method.
    """
    if isinstance(error, AttributeError) and not isinstance(error.obj, ModuleType):
        kind = error.obj if isinstance(error.obj, type) else type(error.obj)
        if kind.__module__.partition(".")[0] == "pullback":
            error.add_note(f"Note: {WHERE}")
