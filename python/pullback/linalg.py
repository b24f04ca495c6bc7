"""Factorisations, solvers, norms and products of matrices."""

import typing as _typing

from ._C import _LinAlgError

if _typing.TYPE_CHECKING:
    from . import _op_stubs as _ops
else:
    from ._C import ops as _ops

LinAlgError = _LinAlgError

cholesky = _ops._linalg_cholesky
cholesky_ex = _ops._linalg_cholesky_ex
cond = _ops._linalg_cond
cross = _ops._linalg_cross
det = _ops._linalg_det
diagonal = _ops._linalg_diagonal
eig = _ops._linalg_eig
eigh = _ops._linalg_eigh
eigvals = _ops._linalg_eigvals
eigvalsh = _ops._linalg_eigvalsh
householder_product = _ops._linalg_householder_product
inv = _ops._linalg_inv
inv_ex = _ops._linalg_inv_ex
ldl_factor = _ops._linalg_ldl_factor
ldl_factor_ex = _ops._linalg_ldl_factor_ex
ldl_solve = _ops._linalg_ldl_solve
lstsq = _ops._linalg_lstsq
lu = _ops._linalg_lu
lu_factor = _ops._linalg_lu_factor
lu_factor_ex = _ops._linalg_lu_factor_ex
lu_solve = _ops._linalg_lu_solve
matmul = _ops.matmul
matrix_exp = _ops.matrix_exp
matrix_norm = _ops._linalg_matrix_norm
matrix_power = _ops.matrix_power
matrix_rank = _ops._linalg_matrix_rank
multi_dot = _ops._linalg_multi_dot
norm = _ops._linalg_norm
pinv = _ops._linalg_pinv
qr = _ops._linalg_qr
slogdet = _ops._linalg_slogdet
solve = _ops._linalg_solve
solve_ex = _ops._linalg_solve_ex
solve_triangular = _ops._linalg_solve_triangular
svd = _ops._linalg_svd
svdvals = _ops._linalg_svdvals
tensorinv = _ops._linalg_tensorinv
tensorsolve = _ops._linalg_tensorsolve
vander = _ops._linalg_vander
vecdot = _ops._linalg_vecdot
vector_norm = _ops._vector_norm
