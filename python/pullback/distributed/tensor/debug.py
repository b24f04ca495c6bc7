"""Seeing what DTensors communicate and where they lie."""

from collections import Counter
from typing import Any, Self

from ..._C import _distributed
from ._dtensor import DTensor


def _counts() -> Counter[str]:
    return Counter({kind.name: count for kind, count in _distributed.collective_counts().items()})


class CommDebugMode:
    """Counts the collectives that this thread makes within it, by their names."""

    def __init__(self) -> None:
        self._before: Counter[str] = Counter()
        self._after: Counter[str] | None = Counter()

    def __enter__(self) -> Self:
        self._before, self._after = _counts(), None
        return self

    def __exit__(self, *error: object) -> None:
        self._after = _counts()

    def get_comm_counts(self) -> Counter[str]:
        return (_counts() if self._after is None else self._after) - self._before

    def get_total_counts(self) -> int:
        return self.get_comm_counts().total()

    def generate_comm_debug_tracing_table(self, noise_level: Any = None) -> str:
        return "".join(f"{name}: {count}\n" for name, count in self.get_comm_counts().items())


def visualize_sharding(dtensor: DTensor, header: str = "", use_rich: bool = False) -> None:
    """On the first rank of its mesh, prints which ranks have which part of a vector or a matrix."""
    picture = _distributed.draw_sharding(dtensor)
    if not any(dtensor.device_mesh.get_coordinate() or ()):
        print(f"{header}\n{picture}" if header else picture)
