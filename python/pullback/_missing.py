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

from . import _unsupported
from ._unsupported import WHERE


def _look_up(module: ModuleType, own: Callable[[str], Any] | None, name: str) -> Any:
    """The `__getattr__` of a module: asks the module's `own`, imports a submodule, gives a stand-in, or explains."""
    if own is not None:
        with contextlib.suppress(AttributeError):
            found = own(name)
            cover_loaded_modules()
            return found
    full = f"{module.__name__}.{name}"
    if name == "__path__" and _unsupported.has_modules_below(module.__name__):
        return []  # Only a package can have modules imported from it.
    if name.isidentifier() and not name.startswith("__"):
        if getattr(module, "__path__", None) and importlib.util.find_spec(full):
            submodule = importlib.import_module(full)
            cover_loaded_modules()
            return submodule
        if (stand_in := _unsupported.stand_in(full)) is not None:
            setattr(module, name, stand_in)
            cover_loaded_modules()
            return stand_in
    message = f"module {module.__name__!r} has no attribute {name!r}: {WHERE}"
    # `from module import name` would put its own words in the place of an AttributeError's.
    caller = sys._getframe(1)
    if caller.f_code.co_code[caller.f_lasti] == opcode.opmap["IMPORT_FROM"]:
        raise ImportError(message, name=module.__name__)
    raise AttributeError(message, name=name, obj=module)


def cover_loaded_modules() -> None:
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] == "pullback" and not name.startswith("pullback._C."):
            own = vars(module).get("__getattr__")
            if not isinstance(own, functools.partial):
                vars(module)["__getattr__"] = functools.partial(_look_up, module, own)


def annotate(error: BaseException) -> None:
    """Adds the same explanation for a missing member of one of the package's classes.

    A `__getattr__` on those would slow down the look-up of every method.
    """
    if isinstance(error, AttributeError) and not isinstance(error.obj, ModuleType):
        kind = error.obj if isinstance(error.obj, type) else type(error.obj)
        if kind.__module__.partition(".")[0] == "pullback":
            error.add_note(f"Note: {WHERE}")
