"""A store in a file, which is an SQLite database."""

import contextlib
import os
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from .store import DistStoreError, Store

if TYPE_CHECKING:
    import sqlite3

_APPLICATION, _VERSION = 0x50425354, 1


@contextlib.contextmanager
def _transaction(path: str) -> Iterator["sqlite3.Connection"]:
    """Each has a connection of its own, so a store may be used by any thread and after a fork."""
    import sqlite3  # noqa: PLC0415 - few programs need it

    try:
        with contextlib.closing(sqlite3.connect(path, timeout=300, isolation_level=None)) as database, database:
            database.execute("PRAGMA synchronous = OFF")
            database.execute("BEGIN IMMEDIATE")
            marks = [
                database.execute(f"PRAGMA {name}").fetchone()[0]
                for name in ("application_id", "user_version", "schema_version")
            ]
            if not any(marks):
                database.execute(f"PRAGMA application_id = {_APPLICATION}")
                database.execute(f"PRAGMA user_version = {_VERSION}")
                database.execute("CREATE TABLE entries (key TEXT PRIMARY KEY, value BLOB)")
                database.execute("CREATE TABLE departures (process INTEGER)")
            elif marks[:2] != [_APPLICATION, _VERSION]:
                raise sqlite3.DatabaseError(f"it is no store of version {_VERSION}")
            yield database
    except sqlite3.Error as error:
        raise DistStoreError(f"FileStore cannot use {path}: {error}") from None


def _value_of(database: "sqlite3.Connection", key: str) -> bytes | None:
    return (database.execute("SELECT value FROM entries WHERE key = ?", (key,)).fetchone() or [None])[0]


def _depart(path: str, process: int, world_size: int) -> None:
    if os.getpid() != process or not Path(path).exists():
        return
    with _transaction(path) as database:
        is_last = database.execute("INSERT INTO departures VALUES (?)", (process,)).lastrowid == world_size
    if is_last:
        Path(path).unlink()


class FileStore(Store):
    """A store in a file that all its users can reach and lock. The last of `world_size` stores deletes the file."""

    def __init__(self, file_name: str, world_size: int = -1) -> None:
        self._name, self._path = os.fspath(file_name), str(Path(file_name).resolve())
        self.num_keys()
        if world_size > 0:
            weakref.finalize(self, _depart, self._path, os.getpid(), world_size)

    @property
    def path(self) -> str:
        return self._name

    def _read(self, key: str) -> bytes | None:
        with _transaction(self._path) as database:
            return _value_of(database, key)

    def _replace(self, key: str, old: bytes | None, new: bytes | None) -> bool:
        with _transaction(self._path) as database:
            if _value_of(database, key) != old:
                return False
            database.execute("REPLACE INTO entries VALUES (?, ?)", (key, new))
            return True

    def num_keys(self) -> int:
        with _transaction(self._path) as database:
            return database.execute("SELECT count(value) FROM entries").fetchone()[0]

    def _address(self) -> str:
        return f"file://{self._path}"
