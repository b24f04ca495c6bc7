"""Pooling. Each function is made once for every number of spatial axes."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ..._C import ops as _ops
from ..._tensor import Tensor
from ...overrides import _overridable

__all__ = [
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool1d_with_indices",
    "adaptive_max_pool2d",
    "adaptive_max_pool2d_with_indices",
    "adaptive_max_pool3d",
    "adaptive_max_pool3d_with_indices",
    "fractional_max_pool2d",
    "fractional_max_pool3d",
    "lp_pool1d",
    "lp_pool2d",
    "lp_pool3d",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "max_unpool1d",
    "max_unpool2d",
    "max_unpool3d",
]

_Sizes = int | Iterable[int]
_OutputSize = int | Sequence[int | None]
_Function = Callable[..., Any]


def _published(function: _Function, axes: int, with_indices: bool = False) -> _Function:
    suffix = "_with_indices" if with_indices else ""
    function.__name__ = function.__qualname__ = f"{function.__name__}{axes}d{suffix}"
    return _overridable(function)


def _each(setting: Any, axes: int) -> list[Any]:
    values = list(setting) if isinstance(setting, Iterable) else [setting]
    if len(values) not in (1, axes):
        raise RuntimeError(f"pooling over {axes} axes takes one value or one for each, got {setting}")
    return values * (axes // len(values))


def _output_size(input: Tensor, size: _OutputSize, axes: int) -> list[int]:
    """None keeps the input's size."""
    if isinstance(size, Sequence) and len(size) != axes:
        raise RuntimeError(f"adaptive pooling over {axes} axes needs as many values in output_size, got {size}")
    return [int(input.size(i - axes)) if n is None else n for i, n in enumerate(_each(size, axes))]


def _max_pool(axes: int) -> _Function:
    op = getattr(_ops, f"max_pool{axes}d_with_indices")

    def max_pool(
        input: Tensor,
        kernel_size: _Sizes,
        stride: _Sizes | None = None,
        padding: _Sizes = 0,
        dilation: _Sizes = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Any:
        """The maximum of each window, and with `return_indices` its position."""
        both = op(input, kernel_size, stride, padding, dilation, ceil_mode)
        return both if return_indices else both[0]

    return _published(max_pool, axes)


def _adaptive_avg_pool(axes: int) -> _Function:
    op = getattr(_ops, f"adaptive_avg_pool{axes}d")

    def adaptive_avg_pool(input: Tensor, output_size: _OutputSize) -> Any:
        """Averages the last axes down to `output_size`, in which None keeps a size."""
        return op(input, _output_size(input, output_size, axes))

    return _published(adaptive_avg_pool, axes)


def _adaptive_max_pool(axes: int, with_indices: bool = False) -> _Function:
    def adaptive_max_pool(input: Tensor, output_size: _OutputSize, return_indices: bool = False) -> Any:
        """The maxima of windows that are chosen to give `output_size`."""
        both = _ops.adaptive_max_pool(input, _output_size(input, output_size, axes))
        return both if return_indices or with_indices else both[0]

    return _published(adaptive_max_pool, axes, with_indices)


def _fractional_max_pool(axes: int) -> _Function:
    def fractional_max_pool(
        input: Tensor,
        kernel_size: _Sizes,
        output_size: _Sizes | None = None,
        output_ratio: float | Sequence[float] | None = None,
        return_indices: bool = False,
        _random_samples: Tensor | None = None,
    ) -> Any:
        """The maxima of windows whose random steps give `output_size`, or `output_ratio` of the input's."""
        if output_size is None:
            if output_ratio is None:
                raise ValueError("fractional_max_pool needs an output_size or an output_ratio")
            output_size = [int(input.size(i - axes) * ratio) for i, ratio in enumerate(_each(output_ratio, axes))]
        if _random_samples is None:
            batch = input.size(0) if input.dim() == axes + 2 else 1
            _random_samples = _ops.rand(batch, input.size(-axes - 1), axes, dtype=input.dtype, device=input.device)
        both = _ops.fractional_max_pool(input, _each(kernel_size, axes), _each(output_size, axes), _random_samples)
        return both if return_indices else both[0]

    return _published(fractional_max_pool, axes)


def _max_unpool(axes: int) -> _Function:
    def max_unpool(
        input: Tensor,
        indices: Tensor,
        kernel_size: _Sizes,
        stride: _Sizes | None = None,
        padding: _Sizes = 0,
        output_size: Sequence[int] | None = None,
    ) -> Any:
        """Puts maxima back at the `indices` that pooling found, among zeros."""
        steps = _each(kernel_size if stride is None else stride, axes)
        settings = zip(range(-axes, 0), _each(kernel_size, axes), steps, _each(padding, axes), strict=True)
        usual = [(input.size(axis) - 1) * step + taps - 2 * margin for axis, taps, step, margin in settings]
        size = usual if output_size is None else list(output_size[2:] if len(output_size) == axes + 2 else output_size)
        if len(size) != axes or any(abs(n - near) >= step for n, near, step in zip(size, usual, steps, strict=True)):
            raise ValueError(f"max_unpool: output_size must be within the stride {steps} of {usual}, got {size}")
        return _ops.max_unpool(input, indices, size)

    return _published(max_unpool, axes)


def _lp_pool(axes: int) -> _Function:
    def lp_pool(
        input: Tensor, norm_type: float, kernel_size: _Sizes, stride: _Sizes | None = None, ceil_mode: bool = False
    ) -> Any:
        """The `norm_type`-th root of the sum of such powers in each window."""
        return _ops.lp_pool(input, norm_type, _each(kernel_size, axes), stride, ceil_mode)

    return _published(lp_pool, axes)


max_pool1d, max_pool2d, max_pool3d = map(_max_pool, (1, 2, 3))
max_unpool1d, max_unpool2d, max_unpool3d = map(_max_unpool, (1, 2, 3))
lp_pool1d, lp_pool2d, lp_pool3d = map(_lp_pool, (1, 2, 3))
fractional_max_pool2d, fractional_max_pool3d = map(_fractional_max_pool, (2, 3))
adaptive_avg_pool2d, adaptive_avg_pool3d = map(_adaptive_avg_pool, (2, 3))
adaptive_max_pool1d, adaptive_max_pool2d, adaptive_max_pool3d = map(_adaptive_max_pool, (1, 2, 3))
adaptive_max_pool1d_with_indices = _adaptive_max_pool(1, with_indices=True)
adaptive_max_pool2d_with_indices = _adaptive_max_pool(2, with_indices=True)
adaptive_max_pool3d_with_indices = _adaptive_max_pool(3, with_indices=True)
