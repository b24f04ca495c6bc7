"""Frozen weights that are packed once, exactly or quantised, and the layers that read them.

PyTorch has no such module. Import it by name: `from pullback.nn import packed`.
"""

from dataclasses import dataclass
from typing import Literal

from .. import _dtypes
from .._C import _packed
from .._tensor import Tensor

__all__ = ["PackedWeight", "embedding", "linear", "linear_cross_entropy", "lora_linear", "pack", "unpack"]

_Packing = Literal["exact", "int8", "int4"]


@dataclass(frozen=True, eq=False)
class PackedWeight:
    """A matrix [outputs, inputs] as `pack` returns it. `dtype` is that of the matrix that was packed."""

    bytes: Tensor
    outputs: int
    inputs: int
    packing: _Packing
    dtype: _dtypes.dtype


def pack(weight: Tensor, packing: _Packing = "exact") -> PackedWeight:
    """Pack a float32, bfloat16 or float16 matrix.

    "exact" keeps its dtype, and its products are float32. "int8" and "int4" quantise the matrix and, in groups,
    whatever is multiplied with it.
    """
    return PackedWeight(_packed.pack(weight, packing), weight.shape[0], weight.shape[1], packing, weight.dtype)


def unpack(weight: PackedWeight) -> Tensor:
    """The float32 matrix that a packed weight stands for."""
    return _packed.unpack(weight)


def embedding(input: Tensor, weight: PackedWeight) -> Tensor:
    """The rows with the given numbers, as float32."""
    return _packed.embedding(input, weight)


def linear(input: Tensor, weight: PackedWeight, bias: Tensor | None = None) -> Tensor:
    """`functional.linear` for a float32 input. It saves no activation for the backward pass."""
    return _packed.linear(input, weight, bias)


def lora_linear(input: Tensor, weight: PackedWeight, bias: Tensor | None, a: Tensor, b: Tensor, scale: float) -> Tensor:
    """`linear(input, weight, bias) + scale * input @ a.T @ b.T`, for `a` [rank, inputs] and `b` [outputs, rank]."""
    return _packed.lora_linear(input, weight, bias, a, b, scale)


def linear_cross_entropy(
    features: Tensor,
    head: PackedWeight | Tensor,
    target: Tensor,
    *,
    ignore_index: int = -100,
    reduction: str = "mean",
    soft_cap: float = 0.0,
) -> Tensor:
    """The cross-entropy of a head's logits, which are computed in blocks and only for labelled rows.

    A head that is a tensor may train. A positive `soft_cap` turns each logit into `soft_cap * tanh(logit / soft_cap)`.
    """
    return _packed.linear_cross_entropy(features, head, target, ignore_index, reduction, soft_cap)
