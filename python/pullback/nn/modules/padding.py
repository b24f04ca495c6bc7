"""Layers that pad the last axes. `padding` holds (before, after) from the last axis backwards, or one size for all."""

from typing import ClassVar

from ..._tensor import Tensor
from .. import functional as F
from ._spatial import Sizes, for_each_axis
from .module import Module


class _PadNd(Module):
    _axes: ClassVar[int]
    _mode: ClassVar[str]

    def __init__(self, padding: Sizes) -> None:
        super().__init__()
        self.padding = for_each_axis(padding, 2 * self._axes)

    def forward(self, input: Tensor) -> Tensor:
        return F.pad(input, self.padding, self._mode)

    def extra_repr(self) -> str:
        return f"{self.padding}"


class _ConstantPadNd(_PadNd):
    def __init__(self, padding: Sizes, value: float) -> None:
        super().__init__(padding)
        self.value = value

    def forward(self, input: Tensor) -> Tensor:
        return F.pad(input, self.padding, "constant", self.value)

    def extra_repr(self) -> str:
        return f"padding={self.padding}, value={self.value}"


class _ZeroPadNd(_ConstantPadNd):
    def __init__(self, padding: Sizes) -> None:
        super().__init__(padding, 0.0)

    extra_repr = _PadNd.extra_repr


class ZeroPad1d(_ZeroPadNd):
    """Extends the last axis with zeros."""

    _axes = 1


class ZeroPad2d(_ZeroPadNd):
    """Extends the last two axes with zeros."""

    _axes = 2


class ZeroPad3d(_ZeroPadNd):
    """Extends the last three axes with zeros."""

    _axes = 3


class ConstantPad1d(_ConstantPadNd):
    """Extends the last axis with `value`."""

    _axes = 1


class ConstantPad2d(_ConstantPadNd):
    """Extends the last two axes with `value`."""

    _axes = 2


class ConstantPad3d(_ConstantPadNd):
    """Extends the last three axes with `value`."""

    _axes = 3


class ReflectionPad1d(_PadNd):
    """Extends the last axis by mirroring about the edge elements."""

    _axes, _mode = 1, "reflect"


class ReflectionPad2d(_PadNd):
    """Extends the last two axes by mirroring about the edge elements."""

    _axes, _mode = 2, "reflect"


class ReflectionPad3d(_PadNd):
    """Extends the last three axes by mirroring about the edge elements."""

    _axes, _mode = 3, "reflect"


class ReplicationPad1d(_PadNd):
    """Extends the last axis by repeating the edge elements."""

    _axes, _mode = 1, "replicate"


class ReplicationPad2d(_PadNd):
    """Extends the last two axes by repeating the edge elements."""

    _axes, _mode = 2, "replicate"


class ReplicationPad3d(_PadNd):
    """Extends the last three axes by repeating the edge elements."""

    _axes, _mode = 3, "replicate"


class CircularPad1d(_PadNd):
    """Extends the last axis by wrapping around."""

    _axes, _mode = 1, "circular"


class CircularPad2d(_PadNd):
    """Extends the last two axes by wrapping around."""

    _axes, _mode = 2, "circular"


class CircularPad3d(_PadNd):
    """Extends the last three axes by wrapping around."""

    _axes, _mode = 3, "circular"
