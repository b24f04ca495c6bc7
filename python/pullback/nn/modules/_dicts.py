"""Containers whose members are named by key."""

from collections.abc import Collection, ItemsView, Iterable, Iterator, KeysView, Mapping, ValuesView
from typing import Any, Self

from ._entries import as_parameter, describe
from .module import Module


class _Dictionary(Module):
    """A dictionary in insertion order. It is no `Mapping`, because a module is hashed and compared by identity."""

    def _names(self) -> Collection[str]:
        raise NotImplementedError

    def __setitem__(self, key: str, value: Any) -> None:
        raise NotImplementedError

    def __getitem__(self, key: str) -> Any:
        if key not in self:
            raise KeyError(key)
        return getattr(self, key)

    def __delitem__(self, key: str) -> None:
        if key not in self:
            raise KeyError(key)
        delattr(self, key)

    def __len__(self) -> int:
        return len(self._names())

    def __iter__(self) -> Iterator[str]:
        return iter(self._names())

    def __contains__(self, key: object) -> bool:
        return key in self._names()

    def keys(self) -> KeysView[str]:
        return KeysView(self)

    def values(self) -> ValuesView[Any]:
        return ValuesView(self)

    def items(self) -> ItemsView[str, Any]:
        return ItemsView(self)

    def pop(self, key: str) -> Any:
        value = self[key]
        del self[key]
        return value

    def clear(self) -> None:
        for key in list(self):
            del self[key]

    def _add_all(self, entries: Any) -> None:
        """Takes a mapping, another such container, or pairs."""
        for key, value in dict(entries).items():
            self[key] = value


class ModuleDict(_Dictionary):
    """A dictionary whose modules are registered."""

    def __init__(self, modules: Mapping[str, Module] | Iterable[tuple[str, Module]] | None = None) -> None:
        super().__init__()
        if modules is not None:
            self.update(modules)

    def _names(self) -> Collection[str]:
        return self._modules

    def __setitem__(self, key: str, module: Module) -> None:
        self.add_module(key, module)

    def update(self, modules: Any) -> None:
        self._add_all(modules)


class ParameterDict(_Dictionary):
    """A dictionary whose tensors become registered parameters. It may hold other values too."""

    def __init__(self, parameters: Any = None) -> None:
        super().__init__()
        self._keys: dict[str, None] = {}
        if parameters is not None:
            self.update(parameters)

    def _names(self) -> Collection[str]:
        return self._keys

    def __setitem__(self, key: str, value: Any) -> None:
        setattr(self, key, as_parameter(value))
        self._keys[key] = None

    def __delitem__(self, key: str) -> None:
        super().__delitem__(key)
        del self._keys[key]

    def update(self, parameters: Any) -> None:
        """A plain `dict` is added in sorted order, which fixes the order of parameters as PyTorch has it."""
        self._add_all(sorted(parameters.items()) if type(parameters) is dict else parameters)

    def get(self, key: str, default: Any = None) -> Any:
        return self[key] if key in self else default  # noqa: SIM401

    def popitem(self) -> tuple[str, Any]:
        """Removes the entry that was added last."""
        if not self._keys:
            raise KeyError("popitem: the ParameterDict is empty")
        key = next(reversed(self._keys))
        return key, self.pop(key)

    def setdefault(self, key: str, default: Any = None) -> Any:
        if key not in self:
            self[key] = default
        return self[key]

    def copy(self) -> Self:
        return type(self)(self)

    def _child_reprs(self) -> list[str]:
        return [f"({key}): {describe(value)}" for key, value in self.items()]
