"""The JSON values in a file of examples, with the lines on which they start."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .error import CommandError

# Files that were joined with `cat` can have a byte-order mark before any value.
_BLANK = re.compile(r"[\s\ufeff]*")


def read_text(path: str | Path, encoding: str | None = None, advice: str = "save it as UTF-8") -> str:
    """A byte-order mark overrides `encoding`. Every line ending becomes a newline."""
    try:
        data = Path(path).read_bytes()
    except OSError as error:
        raise CommandError(f"cannot read {path}: {error.strerror}") from None
    marked = json.detect_encoding(data)
    encoding = (encoding or marked) if marked == "utf-8" else marked
    try:
        return data.decode(encoding).replace("\r\n", "\n").replace("\r", "\n")
    except LookupError:
        raise CommandError(f"cannot read {path}: Python knows no encoding named {encoding}", status=2) from None
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise CommandError(f"{path}, line {line}: this is not valid {encoding}; {advice}") from None


def read_records(path: str, encoding: str | None) -> Iterator[tuple[str, Any]]:
    """Reads JSON Lines or a JSON array. Yields each value after the words that tell a user where it is."""
    text = read_text(path, encoding, advice="name the file's encoding with --encoding, such as windows-1252")
    reader = _Reader(path, text)
    if not reader.skip("["):
        while not reader.at_end():
            yield reader.place(), reader.value()
        return
    count = 0
    while not reader.skip("]"):
        is_separated = not count or reader.skip(",")
        if reader.at_end():
            raise CommandError(f"{reader.place()}: the file ends before its array does")
        if not is_separated:
            raise CommandError(f"{reader.place()}: expected a comma or a ] after example {count}")
        if reader.skip("]"):
            break
        count += 1
        yield f"{reader.place()} (example {count})", reader.value()
    if not reader.at_end():
        raise CommandError(
            f"{reader.place()}: more follows the array; a file is one array of objects, or has one object a line"
        )


class _Reader:
    """A position in a text, which is always past any white space."""

    def __init__(self, path: str, text: str) -> None:
        self._path, self._text = path, text
        self._decoder = json.JSONDecoder(object_pairs_hook=_without_repeated_keys)
        self._position, self._line = 0, 1
        self._move_to(0)

    def place(self) -> str:
        return f"{self._path}, line {self._line}"

    def at_end(self) -> bool:
        return self._position == len(self._text)

    def skip(self, character: str) -> bool:
        found = self._text.startswith(character, self._position)
        if found:
            self._move_to(self._position + 1)
        return found

    def value(self) -> Any:
        try:
            value, end = self._decoder.raw_decode(self._text, self._position)
        except json.JSONDecodeError as error:
            where = f"column {error.colno}" + ("" if error.lineno == self._line else f" of line {error.lineno}")
            cause = error.msg.removesuffix(" at")
            raise CommandError(f"{self.place()}: not valid JSON: {cause[0].lower()}{cause[1:]} at {where}") from None
        except (ValueError, RecursionError) as error:
            raise CommandError(f"{self.place()}: {error}") from None
        self._move_to(end)
        return value

    def _move_to(self, position: int) -> None:
        blank = _BLANK.match(self._text, position)
        end = blank.end() if blank else position
        self._line += self._text.count("\n", self._position, end)
        self._position = end


def _without_repeated_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """`json` would keep only the last value of a key, and so lose data silently."""
    members = dict(pairs)
    if len(members) < len(pairs):
        keys = [key for key, _ in pairs]
        raise ValueError(f"an object has the key {next(key for key in members if keys.count(key) > 1)!r} twice")
    return members
