"""Modules, their parameters, and the functions that layers are made of."""

# mypy: implicit-reexport

from . import functional, init, modules, parameter, utils
from ._data_parallel import DataParallel
from .functional._loss import LinearCrossEntropyOptions
from .modules import *  # noqa: F403
from .parameter import Buffer, Parameter, UninitializedBuffer, UninitializedParameter

__all__ = [
    "Buffer",
    "DataParallel",
    "LinearCrossEntropyOptions",
    "Parameter",
    "UninitializedBuffer",
    "UninitializedParameter",
    "functional",
    "init",
    "parameter",
    "utils",
]
__all__ += modules.__all__
