"""Look-ups in tables."""

from ..._C import ops as _ops
from ..._tensor import Tensor
from ...overrides import _overridable

__all__ = ["embedding", "embedding_bag"]


@_overridable
def embedding(
    input: Tensor,
    weight: Tensor,
    padding_idx: int | None = None,
    max_norm: float | None = None,
    norm_type: float = 2.0,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """The rows of `weight` that `input` names. Row `padding_idx` gets no gradient, and `max_norm` changes `weight`."""
    if max_norm is not None:
        _ops.embedding_renorm_(weight, input, max_norm, norm_type)
    rows = _ops.embedding(input, weight, padding_idx, sparse)
    return _ops._scale_grad_by_freq(rows, input, weight.shape[0]) if scale_grad_by_freq else rows


@_overridable
def embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    max_norm: float | None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    """Reduces each bag of rows to one. A bag is a row of a 2D `input`, or starts at an offset into a 1D one."""
    if input.dim() != (2 if offsets is None else 1):
        raise ValueError(f"embedding_bag: expected a 2D input, or a 1D one with offsets, got shape {list(input.shape)}")
    if offsets is None:
        offsets = _ops.arange(input.shape[0] + 1, device=input.device) * input.shape[1]
    elif not include_last_offset:
        offsets = _ops.constant_pad_nd(offsets, (0, 1), input.shape[0])
    ids, weights = input.flatten(), None
    if per_sample_weights is not None:
        if per_sample_weights.shape != input.shape:
            raise ValueError(f"embedding_bag: per_sample_weights must have the input's shape, {list(input.shape)}")
        if mode != "sum":
            raise NotImplementedError(f"embedding_bag: per_sample_weights need mode='sum', got {mode!r}")
        weights = per_sample_weights.flatten()
    if max_norm is not None:
        _ops.embedding_renorm_(weight, ids, max_norm, norm_type)
    if not scale_grad_by_freq:
        return _ops._embedding_bag(ids, weight, offsets, mode, weights, padding_idx, sparse)
    rows = embedding(ids, weight, padding_idx, scale_grad_by_freq=True, sparse=sparse)
    if weights is not None:
        rows = rows * weights.unsqueeze(1)
    return _ops._reduce_bags(rows, ids, offsets, mode, None if padding_idx is None else padding_idx % weight.shape[0])
