"""Norms and products under their `linalg` names."""

import typing as _typing

if _typing.TYPE_CHECKING:
    from . import _op_stubs as _ops
else:
    from ._C import ops as _ops

cross = _ops._linalg_cross
matmul = _ops.matmul
matrix_norm = _ops._linalg_matrix_norm
matrix_power = _ops.matrix_power
multi_dot = _ops._linalg_multi_dot
norm = _ops._linalg_norm
vector_norm = _ops._vector_norm
