"""The release of PyTorch whose API Pullback follows."""

import re
from typing import Any

from . import _C


def _release(version: Any) -> tuple[int, ...]:
    """The leading numbers, without zeros at the end."""
    text = ".".join(map(str, version)) if isinstance(version, tuple) else str(version)
    numbers = re.match(r"\d+(\.\d+)*", text)
    if numbers is None:
        raise ValueError(f"invalid version {version!r}")
    return tuple(map(int, re.sub(r"(\.0)+$", "", numbers[0]).split(".")))


class TorchVersion(str):
    """A string that is ordered as a version, against strings and tuples."""

    __slots__ = ()

    def __lt__(self, other: Any) -> bool:
        return _release(self) < _release(other)

    def __le__(self, other: Any) -> bool:
        return _release(self) <= _release(other)

    def __gt__(self, other: Any) -> bool:
        return _release(self) > _release(other)

    def __ge__(self, other: Any) -> bool:
        return _release(self) >= _release(other)


__version__ = TorchVersion(f"2.13.0+pullback.{_C.__version__}")
