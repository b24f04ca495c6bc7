"""Refuses a checkpoint in which different weights of two pipeline stages have one name, so that one would be lost."""

import hashlib
import weakref
from collections.abc import Mapping
from typing import Any

from .._dtypes import uint8
from .._tensor import Tensor
from ..nn import Module
from ._groups import ProcessGroup, get_world_size
from ._objects import all_gather_object
from .tensor import DTensor

live_stages: weakref.WeakSet[Any] = weakref.WeakSet()


def check_names(tensors: Mapping[str, Tensor], group: ProcessGroup | None) -> None:
    """All ranks of the group call it. Stages may share a name for a weight that they keep equal."""
    stage_at = {
        _address(parameter): stage.stage_index
        for stage in live_stages
        if isinstance(stage.submod, Module)
        for parameter in stage.submod.parameters()
    }
    stage_at.pop(0, None)
    own = {
        name: stage_at[key] for name, tensor in tensors.items() if stage_at and (key := _address(tensor)) in stage_at
    }
    shared = _disputed(own, group)
    if not shared:
        return
    digests = {name: _digest(tensors[name]) for name in shared if name in tensors}
    if different := _disputed(digests, group):
        raise ValueError(
            f"different pipeline stages have different weights named {different[0]!r}, and a checkpoint would keep "
            "only one. Give each stage's state a key of its own, or keep the names of the whole model"
        )


def _address(tensor: Tensor) -> int:
    """The address of the tensor's elements on this rank, or 0 if it has none here."""
    local = tensor.detach().to_local() if isinstance(tensor, DTensor) else tensor
    return 0 if local.is_meta or local.is_sparse or local.numel() == 0 else local.data_ptr()


def _digest(tensor: Tensor) -> bytes:
    whole = tensor.detach().full_tensor() if isinstance(tensor, DTensor) else tensor.detach()
    return hashlib.sha256(whole.flatten().contiguous().view(uint8).numpy()).digest()


def _disputed(own: Mapping[str, object], group: ProcessGroup | None) -> list[str]:
    """The names to which the ranks give different values."""
    gathered: list[Any] = [None] * get_world_size(group)
    all_gather_object(gathered, own, group)
    first: dict[str, object] = {}
    return sorted({name for each in gathered for name, value in each.items() if first.setdefault(name, value) != value})
