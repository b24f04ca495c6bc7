"""Modules that hold other modules or parameters."""

from ._dicts import ModuleDict, ParameterDict
from ._lists import ModuleList, ParameterList, Sequential

__all__ = ["ModuleDict", "ModuleList", "ParameterDict", "ParameterList", "Sequential"]
