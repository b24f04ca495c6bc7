// The Cholesky factorisation of positive-definite matrices, and the solvers that start from it.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback::linalg {

struct CholeskyFactor {
  Tensor factor;
  Tensor info;  ///< The order of the first leading minor that is not positive-definite.
};

/// The lower L with a = L Lᴴ, or the upper U with a = Uᴴ U. It reads only that triangle of `a`, and its gradient is
/// Hermitian.
Tensor cholesky(const Tensor& a, bool upper = false);
CholeskyFactor cholesky_ex(const Tensor& a, bool upper = false);

/// Solves a x = b, given the factor of `a`.
Tensor cholesky_solve(const Tensor& b, const Tensor& factor, bool upper = false);
Tensor cholesky_inverse(const Tensor& factor, bool upper = false);

}  // namespace pullback::linalg
