// The factorisation L D Lᵀ of symmetric matrices that need not be positive-definite. It has no derivative.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback::linalg {

/// The compact form of LAPACK's `sytrf`. D has blocks of 1 × 1 and 2 × 2, and two negative pivots mark a larger one.
struct PackedLdl {
  Tensor ld;
  Tensor pivots;
  Tensor info;  ///< The position of the first zero on D's diagonal, counted from 1.
};

/// Reads the lower triangle. With `hermitian`, the factorisation is L D Lᴴ. Throws if D is singular.
PackedLdl ldl_factor(const Tensor& a, bool hermitian = false);
PackedLdl ldl_factor_ex(const Tensor& a, bool hermitian = false);
Tensor ldl_solve(const Tensor& ld, const Tensor& pivots, const Tensor& b, bool hermitian = false);

}  // namespace pullback::linalg
