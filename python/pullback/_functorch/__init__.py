"""Where PyTorch keeps the settings of its partitioner."""

from . import config

__all__ = ["config"]
