"""Modules, their parameters, and the functions that layers are made of."""

import importlib
from typing import Any

from . import functional, init, modules, parameter, utils
from .modules import *  # noqa: F403
from .parameter import Buffer, Parameter

__all__ = ["Buffer", "Parameter", "functional", "init", "parameter", "utils"]
__all__ += modules.__all__


def __getattr__(name: str) -> Any:
    if name == "parallel":
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"this is Pullback, which has no attribute nn.{name} yet")
