"""Forward-mode differentiation with dual tensors."""

from typing import TYPE_CHECKING, NamedTuple

from .. import _C
from .grad_mode import _Switch

if TYPE_CHECKING:
    from .._tensor import Tensor


class dual_level(_Switch):
    """Within it, this thread's ops carry tangents along with values. They all end with it."""

    def __enter__(self) -> None:
        self._level = _C._DualLevel()

    def __exit__(self, *exception: object) -> None:
        del self._level


class UnpackedDualTensor(NamedTuple):
    primal: "Tensor"
    tangent: "Tensor | None"


def make_dual(tensor: "Tensor", tangent: "Tensor") -> "Tensor":
    """A tensor over the same elements that carries `tangent`."""
    return _C._make_dual(tensor, tangent)


def unpack_dual(tensor: "Tensor") -> UnpackedDualTensor:
    return UnpackedDualTensor(*_C._unpack_dual(tensor))
