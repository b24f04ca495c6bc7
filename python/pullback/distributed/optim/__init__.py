"""Optimizers whose state is spread over ranks."""

from ... import _pickled_names
from ._zero_redundancy import ZeroRedundancyOptimizer

__all__ = ["ZeroRedundancyOptimizer"]

_pickled_names.publish_exports(__name__)
