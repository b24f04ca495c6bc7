"""The operations of a store, and the stores that need nothing outside the process."""

import threading
import time
from collections.abc import Callable, Sequence
from datetime import timedelta

_Value = str | bytes


class DistStoreError(RuntimeError):
    """A store has waited too long, or cannot be reached."""


def _encoded(value: _Value) -> bytes:
    return value.encode() if isinstance(value, str) else bytes(memoryview(value))


def wait_until(condition: Callable[[], bool], timeout: timedelta, failure: str) -> None:
    """A timeout of zero means no limit."""
    deadline, pause = time.monotonic() + timeout.total_seconds(), 1e-4
    while not condition():
        if timeout and time.monotonic() > deadline:
            raise DistStoreError(f"{failure} within {timeout.total_seconds():g} seconds")
        time.sleep(pause := min(2 * pause, 0.05))


class Store:
    """A table of bytes. `get` and `wait` block until their keys are set, or raise after the timeout."""

    timeout = timedelta(minutes=5)

    # A kind of store defines these three.

    def _read(self, key: str) -> bytes | None:
        raise NotImplementedError(f"{type(self).__name__} is not one of Pullback's stores")

    def _replace(self, key: str, old: bytes | None, new: bytes | None) -> bool:
        """Atomically, and only if the key has the value `old`. None stands for a key that is not set."""
        raise NotImplementedError(f"{type(self).__name__} is not one of Pullback's stores")

    def num_keys(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} is not one of Pullback's stores")

    def _address(self) -> str | None:
        """An `init_method` that names the same place, if other processes can reach it."""
        return None

    def _update(self, key: str, change: Callable[[bytes | None], bytes | None]) -> tuple[bytes | None, bytes | None]:
        while not self._replace(key, old := self._read(key), new := change(old)):
            pass
        return old, new

    def set(self, key: str, value: _Value) -> None:
        self._update(key, lambda _: _encoded(value))

    def get(self, key: str) -> bytes:
        while (value := self._read(key)) is None:
            self.wait([key])
        return value

    def add(self, key: str, amount: int) -> int:
        return int(self._update(key, lambda old: b"%d" % (int(old or 0) + amount))[1] or 0)

    def append(self, key: str, value: _Value) -> None:
        self._update(key, lambda old: (old or b"") + _encoded(value))

    def compare_set(self, key: str, expected_value: _Value, desired_value: _Value) -> bytes:
        """Returns the value afterwards, or `expected_value` if the key stays unset. An unset key equals ''."""
        expected = _encoded(expected_value)
        new = self._update(key, lambda old: _encoded(desired_value) if (old or b"") == expected else old)[1]
        return expected if new is None else new

    def delete_key(self, key: str) -> bool:
        return self._update(key, lambda _: None)[0] is not None

    def check(self, keys: Sequence[str]) -> bool:
        return all(self._read(key) is not None for key in keys)

    def wait(self, keys: Sequence[str], timeout: timedelta | None = None) -> None:
        failure = f"{type(self).__name__}: the keys {list(keys)} were not all set"
        wait_until(lambda: self.check(keys), self.timeout if timeout is None else timeout, failure)

    def multi_get(self, keys: Sequence[str]) -> list[bytes]:
        return [self.get(key) for key in keys]

    def multi_set(self, keys: Sequence[str], values: Sequence[_Value]) -> None:
        for key, value in list(zip(keys, values, strict=True)):
            self.set(key, value)

    def has_extended_api(self) -> bool:
        return True

    def set_timeout(self, timeout: timedelta) -> None:
        self.timeout = timeout


class HashStore(Store):
    """A store that the threads of one process share."""

    def __init__(self) -> None:
        self._values: dict[str, bytes] = {}
        self._lock = threading.Lock()

    def _read(self, key: str) -> bytes | None:
        return self._values.get(key)

    def _replace(self, key: str, old: bytes | None, new: bytes | None) -> bool:
        with self._lock:
            if self._values.get(key) != old:
                return False
            if new is None:
                self._values.pop(key, None)
            else:
                self._values[key] = new
            return True

    def num_keys(self) -> int:
        return len(self._values)


class PrefixStore(Store):
    """Another store, with a prefix before every key."""

    def __init__(self, prefix: str, store: Store) -> None:
        self._prefix, self._store, self.timeout = prefix, store, store.timeout

    @property
    def underlying_store(self) -> Store:
        return self._store

    def _read(self, key: str) -> bytes | None:
        return self._store._read(f"{self._prefix}/{key}")

    def _replace(self, key: str, old: bytes | None, new: bytes | None) -> bool:
        return self._store._replace(f"{self._prefix}/{key}", old, new)

    def num_keys(self) -> int:
        return self._store.num_keys()

    def _address(self) -> str | None:
        return self._store._address()
