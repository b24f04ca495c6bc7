"""Factories that take `device_mesh` and `placements` beside the usual options, and allocate only this rank's part."""

from collections.abc import Sequence
from typing import Any

from ..._C import _distributed
from ..._C import ops as _ops
from ..device_mesh import DeviceMesh, _mesh_or_current
from ._dtensor import DTensor, Placements


def _make(
    factory: Any,
    size: Sequence[Any],
    *values: Any,
    device_mesh: DeviceMesh | None = None,
    placements: Placements = None,
    **options: Any,
) -> DTensor:
    shape = size[0] if len(size) == 1 and isinstance(size[0], Sequence) else size
    mesh = _mesh_or_current(device_mesh)._native
    return _distributed.make_dtensor(shape, mesh, placements or (), lambda local: factory(local, *values, **options))


def empty(*size: Any, requires_grad: bool = False, **options: Any) -> DTensor:
    """A DTensor of this global size, whose elements are not initialised."""
    return _make(_ops.empty, size, **options).requires_grad_(requires_grad)


def zeros(*size: Any, requires_grad: bool = False, **options: Any) -> DTensor:
    """A DTensor of this global size, filled with 0."""
    return _make(_ops.zeros, size, **options).requires_grad_(requires_grad)


def ones(*size: Any, requires_grad: bool = False, **options: Any) -> DTensor:
    """A DTensor of this global size, filled with 1."""
    return _make(_ops.ones, size, **options).requires_grad_(requires_grad)


def full(size: Sequence[int], fill_value: float, *, requires_grad: bool = False, **options: Any) -> DTensor:
    """A DTensor of this global size, with one value throughout."""
    return _make(_ops.full, [size], fill_value, **options).requires_grad_(requires_grad)


def rand(*size: Any, requires_grad: bool = False, **options: Any) -> DTensor:
    """A DTensor of this global size, uniform on [0, 1)."""
    return empty(*size, **options).uniform_().requires_grad_(requires_grad)


def randn(*size: Any, requires_grad: bool = False, **options: Any) -> DTensor:
    """A DTensor of this global size, drawn from the standard normal distribution."""
    return empty(*size, **options).normal_().requires_grad_(requires_grad)
