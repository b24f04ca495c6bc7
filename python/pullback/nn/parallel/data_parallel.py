"""`DataParallel` lies outside this package, so that `nn` can offer it without importing `distributed`."""

from ... import _pickled_names
from .._data_parallel import DataParallel, data_parallel

__all__ = ["DataParallel", "data_parallel"]


_pickled_names.publish_exports(__name__)
