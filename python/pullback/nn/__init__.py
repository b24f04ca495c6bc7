"""Modules, their parameters, and the functions that layers are made of.

`functional` has the computations, `modules` the layers that hold a `Parameter` for each weight and call those, and
`init` the weights' first values. `utils` changes existing modules, and `parallel` trains one on several ranks.

This package builds on `Tensor` and `autograd`. It may not import `optim`, `func`, `export` or `compiler`, and imports
`distributed` only where a program uses it.
"""

# mypy: implicit-reexport

from .. import _pickled_names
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


_pickled_names.publish_exports(__name__)
