"""Forward-mode differentiation with dual tensors."""

import threading
from typing import TYPE_CHECKING, NamedTuple

from .. import _C
from .grad_mode import _Switch

if TYPE_CHECKING:
    from .._tensor import Tensor


class _Levels(threading.local):
    current: object = None


_levels = _Levels()


def enter_dual_level() -> int:
    """Makes this thread's ops carry tangents along with values. Levels do not nest, so the number is 0."""
    _levels.current = _C._DualLevel()
    return 0


def _check_level(level: int | None) -> None:
    if level not in (None, 0):
        raise RuntimeError(f"forward AD levels do not nest, so the only level is 0, got level={level}")


def exit_dual_level(*, level: int | None = None) -> None:
    """Ends the level, and all its tangents."""
    _check_level(level)
    if _levels.current is None:
        raise RuntimeError("Trying to exit a forward AD level that was not entered")
    _levels.current = None


class dual_level(_Switch):
    """`enter_dual_level` and `exit_dual_level` around a block or a function."""

    def __enter__(self) -> int:  # type: ignore[override]
        return enter_dual_level()

    def __exit__(self, *exception: object) -> None:
        exit_dual_level()


class UnpackedDualTensor(NamedTuple):
    primal: "Tensor"
    tangent: "Tensor | None"


def make_dual(tensor: "Tensor", tangent: "Tensor", *, level: int | None = None) -> "Tensor":
    """A tensor over the same elements that carries `tangent`."""
    _check_level(level)
    return _C._make_dual(tensor, tangent)


def unpack_dual(tensor: "Tensor", *, level: int | None = None) -> UnpackedDualTensor:
    """The primal and its tangent, which is None if it has none."""
    _check_level(level)
    return UnpackedDualTensor(*_C._unpack_dual(tensor))
