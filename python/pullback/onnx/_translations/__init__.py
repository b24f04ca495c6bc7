"""How each primitive is written in ONNX's operators, in a module for each family.

A translation takes the `Builder` and then the op's arguments in their order, with a `Wire` for each tensor. It returns
a wire, or a list for an op with several results, and its caller converts those to the results' dtypes. A fused op that
has no translation is replaced by its decomposition.
"""

from . import creation, indexing, layers, pointwise, pooling, recurrent, reductions, shapes
from .table import TRANSLATIONS, is_translated
