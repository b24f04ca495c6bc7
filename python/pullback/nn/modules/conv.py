"""Convolutions and their transposes."""

import math
from collections.abc import Callable, Sequence
from typing import ClassVar

from ..._C import ops as _ops
from ..._dtypes import device, dtype
from ..._tensor import Tensor
from .. import functional as F
from .. import init
from ..parameter import Parameter
from ._settings import changed
from ._spatial import Sizes, for_each_axis
from .module import Module


class _ConvNd(Module):
    """The settings and weights of a convolution. Programs subclass it, and give it a size for each axis."""

    bias: Parameter | None

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: tuple[int, ...],
        stride: tuple[int, ...],
        padding: str | tuple[int, ...],
        dilation: tuple[int, ...],
        transposed: bool,
        output_padding: tuple[int, ...],
        groups: int,
        bias: bool,
        padding_mode: str,
        device: device | str | None = None,
        dtype: dtype | None = None,
    ) -> None:
        super().__init__()
        self.in_channels = in_channels
        self.out_channels = out_channels
        self.kernel_size = kernel_size
        self.stride = stride
        self.padding = padding
        self.dilation = dilation
        self.transposed = transposed
        self.output_padding = output_padding
        self.groups = groups
        self.padding_mode = padding_mode
        self._check_settings()
        whole, split = (in_channels, out_channels) if self.transposed else (out_channels, in_channels)
        self.weight = Parameter(_ops.empty(whole, split // groups, *self.kernel_size, device=device, dtype=dtype))
        self.register_parameter(
            "bias", Parameter(_ops.empty(out_channels, device=device, dtype=dtype)) if bias else None
        )
        self.reset_parameters()

    def _check_settings(self) -> None:
        name = type(self).__name__
        if self.groups <= 0 or self.in_channels % self.groups or self.out_channels % self.groups:
            raise ValueError(
                f"{name}: cannot split {self.in_channels} in_channels and {self.out_channels} out_channels into "
                f"{self.groups} groups"
            )
        if isinstance(self.padding, str) and (self.transposed or self.padding not in ("same", "valid")):
            allowed = "numbers" if self.transposed else "'same', 'valid' or numbers"
            raise ValueError(f"{name}: padding must be {allowed}, got {self.padding!r}")
        if self.padding == "same" and any(step != 1 for step in self.stride):
            raise ValueError(f"{name}: padding='same' is not supported for strided convolutions")
        modes = ["zeros"] if self.transposed else ["zeros", "reflect", "replicate", "circular"]
        if self.padding_mode not in modes:
            raise ValueError(f"{name}: padding_mode must be one of {modes}, got {self.padding_mode!r}")

    def reset_parameters(self) -> None:
        init._uniform_by_fan_in(math.prod(self.weight.shape[1:]), self.weight, self.bias)

    @property
    def _reversed_padding_repeated_twice(self) -> tuple[int, ...]:
        """The padding as `F.pad` takes it."""
        if not isinstance(self.padding, str):
            totals = [2 * margin for margin in self.padding]
        else:
            reaches = (gap * (taps - 1) for gap, taps in zip(self.dilation, self.kernel_size, strict=True))
            totals = [reach if self.padding == "same" else 0 for reach in reaches]
        return tuple(width for total in reversed(totals) for width in (total // 2, total - total // 2))

    def extra_repr(self) -> str:
        zeros, ones = (0,) * len(self.kernel_size), (1,) * len(self.kernel_size)
        parts = [f"{self.in_channels}, {self.out_channels}, kernel_size={self.kernel_size}, stride={self.stride}"]
        parts += changed(self, padding=zeros, dilation=ones, output_padding=zeros, groups=1)
        if self.bias is None:
            parts.append("bias=False")
        return ", ".join(parts + changed(self, padding_mode="zeros"))


class _Conv(_ConvNd):
    _axes: ClassVar[int]
    _function: ClassVar[Callable[..., Tensor]]
    transposed = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: str | Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: device | str | None = None,
        dtype: dtype | None = None,
    ) -> None:
        kernel_size, stride, dilation = (for_each_axis(sizes, self._axes) for sizes in (kernel_size, stride, dilation))
        padding = padding if isinstance(padding, str) else for_each_axis(padding, self._axes)
        geometry = kernel_size, stride, padding, dilation, self.transposed, (0,) * self._axes
        super().__init__(in_channels, out_channels, *geometry, groups, bias, padding_mode, device, dtype)

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padding = self.padding
        if self.padding_mode != "zeros" and padding != "valid":
            input, padding = F.pad(input, self._reversed_padding_repeated_twice, self.padding_mode), (0,)
        return type(self)._function(input, weight, bias, self.stride, padding, self.dilation, self.groups)


class _ConvTransposeNd(_Conv):
    transposed = True
    padding: tuple[int, ...]

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        padding_mode: str = "zeros",
        device: device | str | None = None,
        dtype: dtype | None = None,
    ) -> None:
        super().__init__(
            in_channels, out_channels, kernel_size, stride, padding, dilation, groups, bias, padding_mode, device, dtype
        )
        self.output_padding = for_each_axis(output_padding, self._axes)

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        """`output_size`, with or without the batch and channels, takes the place of `output_padding`."""
        extra = self.output_padding if output_size is None else self._padding_to_reach(input, output_size)
        return type(self)._function(
            input, self.weight, self.bias, self.stride, self.padding, extra, self.groups, self.dilation
        )

    def _padding_to_reach(self, input: Tensor, output_size: Sequence[int]) -> tuple[int, ...]:
        name, axes = type(self).__name__, self._axes
        if len(output_size) not in (axes, input.dim()):
            raise ValueError(f"{name}: output_size must have {axes} or {input.dim()} sizes, got {list(output_size)}")
        settings = input.shape[-axes:], self.kernel_size, self.stride, self.padding, self.dilation
        least = [(n - 1) * s + (k - 1) * d + 1 - 2 * p for n, k, s, p, d in zip(*settings, strict=True)]
        extra = tuple(wanted - size for wanted, size in zip(output_size[-axes:], least, strict=True))
        if not all(0 <= amount < step for amount, step in zip(extra, self.stride, strict=True)):
            raise ValueError(
                f"{name}: output_size must be {least} plus less than the stride {self.stride}, got {list(output_size)}"
            )
        return extra


class Conv1d(_Conv):
    """Slides learned filters over [batch, channels, length]."""

    _axes = 1
    _function = F.conv1d


class Conv2d(_Conv):
    """Slides learned filters over [batch, channels, height, width]."""

    _axes = 2
    _function = F.conv2d


class Conv3d(_Conv):
    """Slides learned filters over [batch, channels, depth, height, width]."""

    _axes = 3
    _function = F.conv3d


class ConvTranspose1d(_ConvTransposeNd):
    """The transpose of `Conv1d`, whose stride makes the output larger."""

    _axes = 1
    _function = F.conv_transpose1d


class ConvTranspose2d(_ConvTransposeNd):
    """The transpose of `Conv2d`, whose stride makes the output larger."""

    _axes = 2
    _function = F.conv_transpose2d


class ConvTranspose3d(_ConvTransposeNd):
    """The transpose of `Conv3d`, whose stride makes the output larger."""

    _axes = 3
    _function = F.conv_transpose3d
