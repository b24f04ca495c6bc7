"""Tells a checkpoint which weights belong to pipeline stages, so that it can refuse different ones under one name."""

import weakref
from collections.abc import Mapping
from typing import Any

from .._tensor import Tensor
from ..nn import Module
from .tensor import DTensor

live_stages: weakref.WeakSet[Any] = weakref.WeakSet()


def stages_of(tensors: Mapping[str, Tensor]) -> dict[str, int]:
    """The index of the stage, for each of the tensors that is a parameter of one."""
    stage_at = {
        _address(parameter): stage.stage_index
        for stage in live_stages
        if isinstance(stage.submod, Module)
        for parameter in stage.submod.parameters()
    }
    stage_at.pop(0, None)
    return {
        name: stage_at[key] for name, tensor in tensors.items() if stage_at and (key := _address(tensor)) in stage_at
    }


def _address(tensor: Tensor) -> int:
    """The address of the tensor's elements on this rank, or 0 if it has none here."""
    local = tensor.detach().to_local() if isinstance(tensor, DTensor) else tensor
    return 0 if local.is_meta or local.is_sparse or local.numel() == 0 else local.data_ptr()
