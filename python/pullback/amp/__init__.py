"""Automatic mixed precision.

`autocast` runs products and attention in a 16-bit dtype, and `GradScaler` keeps float16 gradients from vanishing. The
extension decides which ops are converted, so this package only sets the thread's mode. It builds on `autograd`.
"""

import functools
import warnings
from collections.abc import Callable
from typing import Any

from .. import _C, _dtypes
from ..autograd.grad_mode import _Switch
from ..utils._pytree import tree_map
from .grad_scaler import GradScaler

__all__ = ["GradScaler", "autocast", "custom_bwd", "custom_fwd", "is_autocast_available"]


class autocast(_Switch):
    """Within it, products and attention run in `dtype`, and losses in float32. Backward passes follow the forward pass.

    For any other device than the CPU it changes nothing.
    """

    def __init__(
        self,
        device_type: str,
        dtype: _dtypes.dtype | None = None,
        enabled: bool = True,
        cache_enabled: bool | None = None,
    ) -> None:
        self.device = device_type
        self.fast_dtype = dtype or get_autocast_dtype(device_type)
        self._enabled = enabled and self.fast_dtype in (_dtypes.bfloat16, _dtypes.float16)
        if device_type == "cpu" and enabled and not self._enabled:
            warnings.warn(f"autocast supports bfloat16 and float16, so it is off for {dtype}", stacklevel=2)
        self._earlier: tuple[Any, ...] = ()

    def __enter__(self) -> None:
        if self.device == "cpu":
            self._earlier = (_C._exchange_autocast(self.fast_dtype if self._enabled else None), *self._earlier)

    def __exit__(self, *exception: object) -> None:
        if self.device == "cpu":
            _C._exchange_autocast(self._earlier[0])
            self._earlier = self._earlier[1:]


def is_autocast_available(device_type: str) -> bool:
    """True for every device but "meta"."""
    return device_type != "meta"


def is_autocast_enabled(device_type: str = "cuda") -> bool:
    """Whether this thread is inside an enabled `autocast` block for that device. Only "cpu" can be."""
    return device_type == "cpu" and _C._autocast_dtype() is not None


def get_autocast_dtype(device_type: str) -> _dtypes.dtype:
    """The dtype to which `autocast` lowers products."""
    return (_C._autocast_dtype() or _dtypes.bfloat16) if device_type == "cpu" else _dtypes.float16


is_autocast_cpu_enabled = functools.partial(is_autocast_enabled, "cpu")
get_autocast_cpu_dtype = functools.partial(get_autocast_dtype, "cpu")
get_autocast_gpu_dtype = functools.partial(get_autocast_dtype, "cuda")


def custom_fwd(
    fwd: Callable[..., Any] | None = None, *, device_type: str, cast_inputs: _dtypes.dtype | None = None
) -> Any:
    """For a custom function's `forward`. With `cast_inputs`, it gets its tensors in that dtype and runs as written."""
    if fwd is None:
        return functools.partial(custom_fwd, device_type=device_type, cast_inputs=cast_inputs)

    def cast(value: Any) -> Any:
        eligible = isinstance(value, _C.TensorBase) and value.is_floating_point() and value.dtype is not _dtypes.float64
        return value.to(cast_inputs) if eligible else value

    @functools.wraps(fwd)
    def forward(ctx: Any, *args: Any, **kwargs: Any) -> Any:
        casts = cast_inputs is not None and is_autocast_enabled(device_type)
        ctx._autocast = autocast(device_type, enabled=is_autocast_enabled(device_type) and not casts)
        with ctx._autocast:
            if casts:
                args, kwargs = tree_map(cast, (args, kwargs))
            return fwd(ctx, *args, **kwargs)

    return forward


def custom_bwd(bwd: Callable[..., Any] | None = None, *, device_type: str) -> Any:
    """For a custom function's `backward`, which then runs under the same autocast as its `forward` did."""
    if bwd is None:
        return functools.partial(custom_bwd, device_type=device_type)

    @functools.wraps(bwd)
    def backward(ctx: Any, *grads: Any) -> Any:
        return ctx._autocast(bwd)(ctx, *grads)

    return backward
