"""The dictionary in which a module keeps one kind of member."""

import weakref
from collections.abc import MutableMapping
from typing import Any, Self, TypeVar

_Member = TypeVar("_Member")


class Registry(dict[str, _Member]):
    """Mirrors its entries in its owner's `__dict__`.

    Reading `self.weight` is then an ordinary attribute look-up, several times as fast as one that fails over to
    `__getattr__`, and it stays right when a library writes to `module._parameters` directly.
    """

    __slots__ = ("_owner",)

    def __init__(self, owner: object) -> None:
        # Weak, so that dropping a model frees its weights without waiting for the cycle collector.
        self._owner = weakref.ref(owner)

    def __setitem__(self, name: str, member: _Member) -> None:
        super().__setitem__(name, member)
        self._mirror()[name] = member

    def __delitem__(self, name: str) -> None:
        super().__delitem__(name)
        self._mirror().pop(name, None)

    def _mirror(self) -> dict[str, Any]:
        owner = self._owner()
        return {} if owner is None else vars(owner)

    # `dict`'s own versions would bypass the two methods above.
    clear = MutableMapping.clear
    setdefault = MutableMapping.setdefault
    update = MutableMapping.update

    def pop(self, name: str, /, *default: Any) -> Any:
        if name in self:
            self._mirror().pop(name, None)
        return super().pop(name, *default)

    def popitem(self) -> tuple[str, _Member]:
        name, member = super().popitem()
        self._mirror().pop(name, None)
        return name, member

    def __ior__(self, other: Any) -> Self:  # type: ignore[override,misc]
        self.update(other)
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy has no owner, so it is a plain dictionary."""
        return dict, (), None, None, iter(self.items())
