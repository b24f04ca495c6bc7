"""The class `Tensor`.

Its ops, operators and most properties come from `_C.TensorBase`, which is written in C++. Python adds the rest as a
chain of base classes, so that each topic has a file: `memory` (storages, NumPy and DLPack), then `conversions` (dtypes,
Python's values and sparse form), then `tensor` (subclassing, autograd and the other methods). `printing` and `pickling`
are functions that those call.

Nearly every module imports this package. It may therefore import only `_dtypes`, `storage`, `overrides`, `_ops`,
`autograd`, `utils.hooks`, `_pickled_names` and `_compat.legacy_types`, none of which imports it.
"""

from .pickling import _rebuild_from_type_v2
from .tensor import Tensor

__all__ = ["Tensor", "_rebuild_from_type_v2"]
