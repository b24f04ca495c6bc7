"""The path under which PyTorch's scripts tune its code generator. The settings are accepted, and change nothing."""

from . import config

__all__ = ["config"]
