"""Norms and products under their `linalg` names."""

from . import _C

vector_norm = _C.ops._vector_norm
matmul = _C.ops.matmul
