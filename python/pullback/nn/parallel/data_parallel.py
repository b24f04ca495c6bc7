"""`DataParallel` lies outside this package, so that `nn` can offer it without importing `distributed`."""

from .._data_parallel import DataParallel, data_parallel

__all__ = ["DataParallel", "data_parallel"]
