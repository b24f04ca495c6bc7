// The LU factorisation with partial pivoting, of matrices of any shape.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback::linalg {

/// LAPACK's compact form.
struct PackedLu {
  Tensor lu;      ///< U, and L below it without its diagonal of ones.
  Tensor pivots;  ///< At step i, row i was exchanged with row `pivots[i] - 1`.
  Tensor info;    ///< The position of the first zero on U's diagonal, counted from 1.
};

/// a = p l u.
struct LuFactors {
  Tensor p;
  Tensor l;
  Tensor u;
};

/// Throws if U is singular.
PackedLu lu_factor(const Tensor& a);
PackedLu lu_factor_ex(const Tensor& a);
LuFactors lu_unpack(const Tensor& lu, const Tensor& pivots);
LuFactors lu(const Tensor& a);

/// Solves a x = b, or x a = b unless `left`, given the factors of `a`. With `adjoint`, aᴴ takes the place of `a`.
Tensor lu_solve(const Tensor& lu, const Tensor& pivots, const Tensor& b, bool left = true, bool adjoint = false);

}  // namespace pullback::linalg
