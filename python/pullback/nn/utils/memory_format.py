"""Laying out the weights of a model's convolutions, and no other parameters."""

from typing import TypeVar

from ... import _dtypes
from .. import modules

_M = TypeVar("_M", bound=modules.Module)


def _convert(module: _M, kinds: tuple[type, ...], memory_format: _dtypes.memory_format) -> _M:
    for layer in module.modules():
        if isinstance(layer, kinds):
            layer.weight.data = layer.weight.detach().clone(memory_format=memory_format)
    return module


def convert_conv2d_weight_memory_format(module: _M, memory_format: _dtypes.memory_format) -> _M:
    """Converts the weight of each `Conv2d` and `ConvTranspose2d` in place."""
    return _convert(module, (modules.Conv2d, modules.ConvTranspose2d), memory_format)


def convert_conv3d_weight_memory_format(module: _M, memory_format: _dtypes.memory_format) -> _M:
    """Converts the weight of each `Conv3d` and `ConvTranspose3d` in place."""
    return _convert(module, (modules.Conv3d, modules.ConvTranspose3d), memory_format)
