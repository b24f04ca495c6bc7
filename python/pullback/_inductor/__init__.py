"""Where PyTorch keeps the settings of its code generator."""

from . import config

__all__ = ["config"]
