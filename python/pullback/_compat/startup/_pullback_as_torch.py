"""The import hook that makes `torch` mean Pullback from the moment that Python starts.

It is installed in one of three ways: by `sitecustomize` beside it, which `pullback run` puts on PYTHONPATH; by the
wheel's `pullback.pth`, which also reaches a process that has been given another PYTHONPATH; and by the copy that
`pullback activate` makes. Any interpreter may run it at every start, so it imports nothing until `torch` is asked for.
An activated environment keeps its copy when Pullback is upgraded, so what it takes from the package must not move.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

# "1" asks for Pullback, and "0" for whatever else is installed as `torch`, even in an activated environment.
VARIABLE = "PULLBACK_AS_TORCH"


def install(*, activated: bool = False) -> None:
    choice = os.environ.get(VARIABLE)
    is_installed = any(type(finder).__name__ == PullbackAsTorch.__name__ for finder in sys.meta_path)
    if not is_installed and (choice == "1" or (activated and choice != "0")):
        sys.meta_path.insert(0, PullbackAsTorch(is_required=choice == "1"))


def _find_pullback() -> "ModuleSpec | None":
    from importlib.util import find_spec

    spec = find_spec("pullback")
    return spec if spec is not None and spec.origin is not None else None  # Any empty folder has a spec too.


class PullbackAsTorch:
    """Hands the first import of `torch` to `torch_alias`, and tells `importlib.metadata` about `torch`."""

    def __init__(self, is_required: bool) -> None:
        # If it is not, then uninstalling Pullback gives PyTorch back.
        self._is_required = is_required

    def find_spec(self, name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        if name not in ("torch", "functorch"):
            return None
        from importlib.machinery import ModuleSpec

        package = _find_pullback()
        if package is None and not self._is_required:
            return None
        spec = ModuleSpec(name, self, origin=package.origin if package else None)  # type: ignore[arg-type]
        spec.submodule_search_locations = package.submodule_search_locations if package else []
        return spec

    def create_module(self, spec: "ModuleSpec") -> None:
        """Does the slow part, before other threads can see an empty module under the name."""
        if _find_pullback() is None:
            raise ModuleNotFoundError(
                f"`torch` means Pullback in this job, but {sys.executable} does not have Pullback. Install it there, "
                f"or set {VARIABLE}=0 for this process",
                name=spec.name,
            )
        __import__("pullback._compat.torch_alias")

    def exec_module(self, module: "ModuleType") -> None:
        name = module.__name__
        del sys.modules[name]
        sys.modules["pullback._compat.torch_alias"].install()
        __import__(name)

    def find_distributions(self, context: "Any" = None) -> "list[Any]":
        """An installer names the folders that it searches, and must see only what is really there."""
        name = getattr(context, "name", None) or "torch"
        if name.lower() != "torch" or getattr(context, "path", sys.path) is not sys.path:
            return []
        package = _find_pullback()
        return [_distribution(str(package.origin))] if package else []


def _distribution(origin: str) -> "Any":
    import importlib.metadata
    from pathlib import Path

    class Torch(importlib.metadata.Distribution):
        # A search for entry points reads every name, which must not import Pullback.
        name = "torch"

        def read_text(self, filename: str) -> "str | None":
            if filename == "METADATA":
                version = importlib.import_module("pullback.torch_version").__version__
                return f"Metadata-Version: 2.1\nName: torch\nVersion: {version}\nSummary: Pullback\n"
            return "functorch\ntorch\n" if filename == "top_level.txt" else None

        def locate_file(self, path: "Any") -> "Any":
            return Path(origin).parents[1] / path

    return Torch()
