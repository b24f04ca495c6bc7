"""Ranks arranged in a grid."""

import math
from collections.abc import Sequence
from typing import Any

from .._C import _distributed
from .._dtypes import device, int32
from .._functions.creation import as_tensor
from .._tensor import Tensor
from ._groups import ProcessGroup, get_rank, init_process_group, is_initialized

_entered: list["DeviceMesh"] = []


def _join_world(device_type: str) -> None:
    """A mesh needs the default group, and makes it if the program has not."""
    device(device_type)._available()
    if not is_initialized():
        init_process_group()


def _lines_through(rank: int, mesh: Tensor) -> list[list[int]]:
    """The ranks that differ from `rank` only in their position along each dim."""
    if not (places := (mesh == rank).nonzero().tolist()):
        return []
    at = places[0]
    return [mesh[(*at[:dim], slice(None), *at[dim + 1 :])].tolist() for dim in range(mesh.dim())]


class DeviceMesh:
    """A grid of ranks, which `mesh` gives as ranks of the world. All ranks must make the same meshes in the same order.

    Within `with mesh:`, functions that are given no mesh use this one.
    """

    device_type = "cpu"

    def __init__(self, device_type: str, mesh: Any, *, mesh_dim_names: Sequence[str] | None = None) -> None:
        _join_world(device_type)
        ranks = as_tensor(mesh, device="cpu")
        self._native = _distributed.Mesh(ranks.shape, mesh_dim_names or [], ranks.flatten().tolist())

    @classmethod
    def _of(cls, native: Any) -> "DeviceMesh":
        made = cls.__new__(cls)
        made._native = native
        return made

    @classmethod
    def from_group(
        cls,
        group: ProcessGroup | Sequence[ProcessGroup],
        device_type: str,
        mesh: Any = None,
        *,
        mesh_dim_names: Sequence[str] | None = None,
    ) -> "DeviceMesh":
        """A mesh with one existing group for each dim. If `mesh` is given, its ranks must agree with those groups."""
        device(device_type)._available()
        groups = [group] if isinstance(group, ProcessGroup) else group
        lines = [each._native.ranks() for each in groups]
        if mesh is not None and _lines_through(get_rank(), as_tensor(mesh, device="cpu")) != lines:
            raise ValueError(f"from_group: the mesh {mesh} does not fit the groups, whose ranks are {lines}")
        ranks = [] if mesh is None else as_tensor(mesh, device="cpu").flatten().tolist()
        return cls._of(_distributed.Mesh.of_groups([each._native for each in groups], mesh_dim_names or [], ranks))

    @property
    def ndim(self) -> int:
        return self._native.dims()

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(group.size() for group in self.get_all_groups())

    @property
    def mesh_dim_names(self) -> tuple[str, ...] | None:
        return tuple(self._native.names()) or None

    @property
    def mesh(self) -> Tensor:
        return as_tensor(self._native.ranks(), int32, "cpu").view(self.shape)

    def size(self, mesh_dim: int | None = None) -> int:
        return math.prod(self.shape) if mesh_dim is None else self.get_group(mesh_dim).size()

    def get_group(self, mesh_dim: int | str | None = None) -> ProcessGroup:
        if mesh_dim is None and self.ndim > 1:
            raise RuntimeError(f"the mesh has {self.ndim} dims, so mesh_dim must be given")
        return ProcessGroup(
            self._native.group(self._dim_named(mesh_dim) if isinstance(mesh_dim, str) else mesh_dim or 0)
        )

    def get_all_groups(self) -> list[ProcessGroup]:
        return [self.get_group(dim) for dim in range(self.ndim)]

    def get_rank(self) -> int:
        return get_rank()

    def get_local_rank(self, mesh_dim: int | str | None = None) -> int:
        return self.get_group(mesh_dim).rank()

    def get_coordinate(self) -> tuple[int, ...] | None:
        """None if this rank is not in the mesh."""
        coordinate = tuple(group.rank() for group in self.get_all_groups())
        return coordinate if coordinate[0] >= 0 else None

    def _dim_named(self, name: str) -> int:
        names = self._native.names()
        if name not in names:
            raise KeyError(f"the mesh has no dim named {name!r}; it has {names}")
        return names.index(name)

    def __getitem__(self, names: str | Sequence[str]) -> "DeviceMesh":
        """The part of the mesh through this rank that spans the named dims."""
        dims = [self._dim_named(name) for name in ([names] if isinstance(names, str) else names)]
        return self._of(self._native.sub_mesh(dims))

    def _flatten(self, mesh_dim_name: str | None = None) -> "DeviceMesh":
        """The same ranks along one dim. All ranks of the world must call it."""
        name = mesh_dim_name or "_".join(self.mesh_dim_names or ())
        return self._of(_distributed.Mesh([self.size()], [name] if name else [], self._native.ranks()))

    def __enter__(self) -> "DeviceMesh":
        _entered.append(self)
        return self

    def __exit__(self, *error: object) -> None:
        _entered.pop()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DeviceMesh) and self._native.equals(other._native)

    def __hash__(self) -> int:
        return hash(tuple(tuple(self._native.group(dim).ranks()) for dim in range(self.ndim)))

    def __deepcopy__(self, memo: object) -> "DeviceMesh":
        return self

    def __repr__(self) -> str:
        names = f", mesh_dim_names={self.mesh_dim_names}" if self.mesh_dim_names else ""
        try:
            return f"DeviceMesh('cpu', {self.mesh.tolist()}{names})"
        except ValueError:  # It was made of separate groups, and does not know all of its ranks.
            return f"DeviceMesh('cpu', shape={self.shape}{names})"


def init_device_mesh(
    device_type: str, mesh_shape: Sequence[int], *, mesh_dim_names: Sequence[str] | None = None
) -> DeviceMesh:
    """A mesh of this shape over all the ranks of the world, in row-major order."""
    _join_world(device_type)
    return DeviceMesh._of(_distributed.Mesh(mesh_shape, mesh_dim_names or [], []))


def _mesh_or_current(mesh: DeviceMesh | None) -> DeviceMesh:
    if mesh is None and not _entered:
        raise RuntimeError("no device mesh was given, and none has been entered with `with mesh:`")
    return _entered[-1] if mesh is None else mesh


def _mesh_or_world(mesh: DeviceMesh | None) -> DeviceMesh:
    _join_world("cpu")
    return DeviceMesh._of(_distributed.Mesh.of_groups([_distributed.Group.world()], [], [])) if mesh is None else mesh
