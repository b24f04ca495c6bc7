// The singular value decomposition.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback::linalg {

/// a = u diag(s) vh. The values are real and descend, and the signs or phases of the vectors are arbitrary.
struct SingularFactors {
  Tensor u;
  Tensor s;
  Tensor vh;
};

/// `u` and `vh` are square, or without `full_matrices` have min(m, n) vectors each. Only that many have derivatives,
/// and those need distinct singular values.
SingularFactors svd(const Tensor& a, bool full_matrices = true);
Tensor svdvals(const Tensor& a);

}  // namespace pullback::linalg
