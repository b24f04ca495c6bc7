"""Optimizers whose state is spread over ranks."""

from ._zero_redundancy import ZeroRedundancyOptimizer

__all__ = ["ZeroRedundancyOptimizer"]
