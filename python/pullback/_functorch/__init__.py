"""The path under which PyTorch's scripts set the partitioner's options. `compile` reads the memory budget from it."""

from . import config

__all__ = ["config"]
