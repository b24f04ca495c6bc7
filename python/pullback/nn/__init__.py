"""Modules, their parameters, and the functions that layers are made of."""

from . import functional, init, modules, parameter, utils
from .modules import *  # noqa: F403
from .parameter import Buffer, Parameter

__all__ = ["Buffer", "Parameter", "functional", "init", "parameter", "utils"]
__all__ += modules.__all__
