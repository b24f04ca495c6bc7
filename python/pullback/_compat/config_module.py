"""Modules of settings, which refuse a name that they do not have."""

import contextlib
import functools
import sys
from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import Any


class ConfigModule(ModuleType):
    def __setattr__(self, name: str, value: Any) -> None:
        if name not in vars(self) and not name.startswith("__"):
            import difflib  # noqa: PLC0415 - only this error needs it, and it is slow to import

            near = difflib.get_close_matches(name, vars(self), 1, cutoff=0.8)
            advice = f"did you mean {near[0]}?" if near else "if it tunes PyTorch's compiler, leave it out"
            raise AttributeError(f"{self.__name__}.{name} does not exist; {advice}")
        super().__setattr__(name, value)

    @contextlib.contextmanager
    def patch(self, arg1: str | Mapping[str, Any] | None = None, arg2: Any = None, **kwargs: Any) -> Iterator[None]:
        """Changes settings for a block or a decorated function. It takes a name and a value, a mapping, or keywords."""
        changes = {arg1: arg2} if isinstance(arg1, str) else dict(arg1 or {})
        with contextlib.ExitStack() as undo:
            for path, value in (changes | kwargs).items():
                *groups, name = path.split(".")
                owner = functools.reduce(getattr, groups, self)
                earlier = vars(owner).get(name)
                setattr(owner, name, value)
                undo.callback(setattr, owner, name, earlier)
            yield


def group(name: str, names: str) -> ConfigModule:
    """The settings under one prefix, such as `cpp`. `names` are separated by spaces, and start as None."""
    module = ConfigModule(name)
    vars(module).update(dict.fromkeys(names.split()))
    return module


def close(name: str, names: str) -> None:
    """Gives the module called `name` the settings in `names`, which start as None, and makes it refuse any other."""
    module = sys.modules[name]
    vars(module).update(dict.fromkeys(names.split()))
    module.__class__ = ConfigModule
