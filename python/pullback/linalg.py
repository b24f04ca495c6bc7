"""Norms and products under their `linalg` names."""

from . import _C

cross = _C.ops._linalg_cross
matmul = _C.ops.matmul
matrix_norm = _C.ops._linalg_matrix_norm
matrix_power = _C.ops.matrix_power
multi_dot = _C.ops._linalg_multi_dot
norm = _C.ops._linalg_norm
vector_norm = _C.ops._vector_norm
