"""Makes `torch` and `torch.*` further names for this package's modules."""

import importlib
import importlib.util
import sys
from collections.abc import Sequence
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import CodeType, ModuleType
from typing import Any

from .. import torch_version
from . import missing, unsupported


def install() -> None:
    """Aliases the package in this interpreter. The hook in `startup` calls it when `torch` is first imported."""
    if any(isinstance(finder, _Importer) for finder in sys.meta_path):
        return
    # Libraries such as Pyro check the name. The package's spec keeps the real one.
    vars(sys.modules["pullback"]).update(__name__="torch", __version__=torch_version.__version__)
    _alias_loaded_modules()
    sys.meta_path.insert(0, _Importer())


def _real_name(alias: str) -> str:
    return "pullback._compat.functorch" if alias == "functorch" else "pullback" + alias.removeprefix("torch")


def _alias_loaded_modules() -> None:
    # Importing a module binds it in its parent. For one that is already loaded this must not happen a second time, as
    # the parent may since have given the name to a function (`autograd.gradcheck`).
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] == "pullback":
            sys.modules["torch" + name.removeprefix("pullback")] = module
    missing.cover_loaded_modules()


def _exists(real: str) -> bool:
    """Whether the package has this module, loaded or not."""
    is_in_package = getattr(sys.modules.get(real.rpartition(".")[0]), "__path__", None)
    return real in sys.modules or bool(is_in_package and importlib.util.find_spec(real))


class _Importer(MetaPathFinder, Loader):
    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if fullname.partition(".")[0] not in ("torch", "functorch"):
            return None
        real = _real_name(fullname)
        if _exists(real) or unsupported.has_module(real):
            return ModuleSpec(fullname, self, origin=real)
        # A library that only probes for a module expects None; an import deserves the reason.
        if sys._getframe(2).f_code is importlib.util.find_spec.__code__:
            return None
        raise ModuleNotFoundError(f"No module named {fullname!r}: {unsupported.WHERE}", name=fullname)

    def get_code(self, fullname: str) -> CodeType | None:
        """For `python -m torch.distributed.run` and its like."""
        real = _real_name(fullname)
        loader: Any = getattr(importlib.util.find_spec(real), "loader", None) if _exists(real) else None
        return loader.get_code(real) if loader else None

    def exec_module(self, module: ModuleType) -> None:
        # An import yields whatever `sys.modules` holds afterwards, so the blank `module` is dropped and the real one
        # keeps its own name and spec.
        real = _real_name(module.__name__)
        sys.modules[module.__name__] = importlib.import_module(real) if _exists(real) else unsupported.stand_in(real)
        _alias_loaded_modules()
