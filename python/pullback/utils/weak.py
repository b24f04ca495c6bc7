"""A dictionary with tensors as weak keys. Python's own compares keys with `==`, which gives a tensor."""

import weakref
from collections.abc import Iterator, Mapping, MutableMapping
from typing import Any


class WeakIdKeyDictionary(MutableMapping[Any, Any]):
    """Finds a key by its identity, and drops its entry when the key is freed."""

    def __init__(self, dict: Mapping[Any, Any] | None = None) -> None:
        self._entries: MutableMapping[int, tuple[weakref.ref[Any], Any]] = {}
        self.update(dict or {})

    def __getitem__(self, key: Any) -> Any:
        return self._entries[id(key)][1]

    def __setitem__(self, key: Any, value: Any) -> None:
        owner, number = weakref.ref(self), id(key)

        def drop(_: object) -> None:
            if (table := owner()) is not None:
                table._entries.pop(number, None)

        self._entries[number] = weakref.ref(key, drop), value

    def __delitem__(self, key: Any) -> None:
        del self._entries[id(key)]

    def __iter__(self) -> Iterator[Any]:
        return iter([key for reference, _ in list(self._entries.values()) if (key := reference()) is not None])

    def __len__(self) -> int:
        return len(self._entries)


WeakTensorKeyDictionary = WeakIdKeyDictionary
