"""Data parallelism. `DistributedDataParallel` averages a module's gradients over ranks, which C++ does.

This package imports `distributed`, so `nn` loads it only when a program names it.
"""

from .data_parallel import DataParallel, data_parallel
from .distributed import DistributedDataParallel

__all__ = ["DataParallel", "DistributedDataParallel", "data_parallel"]
