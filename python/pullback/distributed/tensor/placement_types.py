"""Placements, which say how a tensor is spread along one dim of a mesh."""

from typing import Any

from ..._C import _distributed

_Kind, _ReduceOp = _distributed.PlacementKind, _distributed.ReduceOp


class Placement(_distributed.Placement):  # type: ignore[misc]
    """How a tensor is spread along one dim of a mesh."""

    def is_shard(self, dim: int | None = None) -> bool:
        return isinstance(self, Shard) and dim in (None, self.dim)

    def is_replicate(self) -> bool:
        return isinstance(self, Replicate)

    def is_partial(self, reduce_op: str | None = None) -> bool:
        return isinstance(self, Partial) and reduce_op in (None, self.reduce_op)

    def _arguments(self) -> tuple[Any, ...]:
        return ()

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self) and self._arguments() == other._arguments()

    def __hash__(self) -> int:
        return hash(self.__reduce__())

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._arguments()


class Replicate(Placement):
    """Every rank has the whole value."""

    def __init__(self) -> None:
        super().__init__(_Kind.replicate, _ReduceOp.SUM, 0)

    def __repr__(self) -> str:
        return "Replicate()"

    def __str__(self) -> str:
        return "R"


class Shard(Placement):
    """An axis is cut as `chunk` cuts it, so the last ranks may have less or nothing."""

    def __init__(self, dim: int) -> None:
        super().__init__(_Kind.shard, _ReduceOp.SUM, dim)

    @property
    def dim(self) -> int:
        return self._axis

    def _arguments(self) -> tuple[Any, ...]:
        return (self.dim,)

    def __repr__(self) -> str:
        return f"Shard(dim={self.dim})"

    def __str__(self) -> str:
        return f"S({self.dim})"


class Partial(Placement):
    """Every rank has a term, and the value is their reduction."""

    def __init__(self, reduce_op: str = "sum") -> None:
        if reduce_op.upper() not in _ReduceOp.__members__:
            raise ValueError(f"Partial: the reduction must be sum, avg, product, min or max, got {reduce_op!r}")
        super().__init__(_Kind.partial, _ReduceOp[reduce_op.upper()], 0)

    @property
    def reduce_op(self) -> str:
        return self._op.name.lower()

    def _arguments(self) -> tuple[Any, ...]:
        return (self.reduce_op,)

    def __repr__(self) -> str:
        return f"Partial({self.reduce_op})"

    def __str__(self) -> str:
        return f"P({self.reduce_op})"


def _from_native(native: Any) -> Placement:
    if native._kind is _Kind.shard:
        return Shard(native._axis)
    return Replicate() if native._kind is _Kind.replicate else Partial(native._op.name)
