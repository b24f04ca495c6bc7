"""Cutting whole tensors to fit sharded ones."""

import functools
from typing import Any

from ..._tensor import Tensor
from ...utils._pytree import tree_map
from ..tensor import DTensor, distribute_tensor


def placed_like(value: Any, like: Any) -> Any:
    """Gives each plain tensor in `value` the placements of `like`, if that is a DTensor of the same shape."""
    return tree_map(functools.partial(_placed_like, like), value) if isinstance(like, DTensor) else value


def _placed_like(like: DTensor, value: Any) -> Any:
    if isinstance(value, Tensor) and not isinstance(value, DTensor) and value.shape == like.shape:
        return distribute_tensor(value.detach(), like.device_mesh, like.placements, src_data_rank=None)
    return value
