"""The older home of `func.functional_call`. It builds on `func`, so it is imported only when it is named."""

from contextlib import AbstractContextManager
from typing import Any

from ..._tensor import Tensor
from ...func import functional_call
from ...func._modules import _applied, _plan
from ..modules.module import Module

__all__ = ["functional_call"]


def _reparametrize_module(
    module: Module, parameters_and_buffers: dict[str, Tensor], tie_weights: bool = False, strict: bool = False
) -> AbstractContextManager[Any]:
    """Within the block, the module has these tensors in place of its own. Libraries use it."""
    return _applied(*_plan(module, parameters_and_buffers, tie_weights, strict))
