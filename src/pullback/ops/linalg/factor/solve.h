// Square systems, inverses and determinants. Each factorises its matrix once, and its derivatives use those factors.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback::linalg {

struct Solution {
  Tensor result;
  Tensor info;  ///< The position of the first zero pivot, counted from 1.
};

/// Solves a x = b, or x a = b unless `left`. `b` may also be a vector, or one vector for each matrix.
Tensor solve(const Tensor& a, const Tensor& b, bool left = true);
Solution solve_ex(const Tensor& a, const Tensor& b, bool left = true);
Tensor inv(const Tensor& a);
Solution inv_ex(const Tensor& a);

struct SignAndLogarithm {
  Tensor sign;
  Tensor logabsdet;
};

/// Its first derivative is right at a singular matrix too.
Tensor det(const Tensor& a);
SignAndLogarithm slogdet(const Tensor& a);

/// NaN for a negative real determinant.
Tensor logdet(const Tensor& a);
/// The inverse of `a` as a matrix whose rows run over its first `split` axes.
Tensor tensorinv(const Tensor& a, int64_t split = 2);
/// Solves tensordot(a, x, x.dim()) = b, after `moved` have become the last axes of `a`.
Tensor tensorsolve(const Tensor& a, const Tensor& b, IntList moved = {});

}  // namespace pullback::linalg
