"""The layers that PyTorch also offers outside `nn.functional`, some of them with other parameters."""

from collections.abc import Callable

from .._C import ops as _ops
from .._tensor import Tensor
from ..nn import functional as F

_GRID_MODES = {0: "bilinear", 1: "nearest", 2: "bicubic"}
_GRID_PADDINGS = {0: "zeros", 1: "border", 2: "reflection"}


def grid_sampler(
    input: Tensor, grid: Tensor, interpolation_mode: int, padding_mode: int, align_corners: bool
) -> Tensor:
    """`nn.functional.grid_sample`, with numbers for its modes."""
    mode, padding = _GRID_MODES.get(interpolation_mode, "unknown"), _GRID_PADDINGS.get(padding_mode, "unknown")
    return F.grid_sample(input, grid, mode, padding, align_corners)


def dropout(input: Tensor, p: float, train: bool) -> Tensor:
    """`nn.functional.dropout`, without defaults."""
    return F.dropout(input, p, train)


_OPS = (
    "_weight_norm adaptive_avg_pool1d alpha_dropout avg_pool1d celu celu_ channel_shuffle conv1d conv2d conv3d "
    "conv_transpose1d conv_transpose2d conv_transpose3d embedding_renorm_ feature_alpha_dropout feature_dropout "
    "group_norm layer_norm native_batch_norm native_group_norm native_layer_norm pdist pixel_shuffle pixel_unshuffle "
    "relu_ rms_norm rrelu rrelu_ selu selu_ threshold threshold_"
)

FUNCTIONS: dict[str, Callable[..., object]] = {
    **{name: getattr(_ops, name) for name in _OPS.split()},
    **{name: getattr(F, name) for name in ("max_pool1d", "max_pool2d", "max_pool3d")},
    **dict.fromkeys(["grid_sampler", "grid_sampler_2d", "grid_sampler_3d"], grid_sampler),
    "dropout": dropout,
}
