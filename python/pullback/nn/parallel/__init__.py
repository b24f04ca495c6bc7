"""Data parallelism over processes."""

from .distributed import DistributedDataParallel

__all__ = ["DistributedDataParallel"]
