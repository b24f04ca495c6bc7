// Finds the parts of a product that zeros make needless. In a gradient, padding and ignored labels leave whole rows of
// them.
#pragma once

#include <vector>

#include "pullback/kernels/gemm/parts.h"

namespace pullback::kernels {

/// Each list is empty if skipping would not pay, and at least one is.
struct NonzeroParts {
  /// The rows of a that are not all zeros. The results of the others are alike, but need not be zeros: b may hold
  /// infinities.
  std::vector<int32_t> rows;
  /// The terms that can change a sum. In each of the others, one factor is all zeros and the other is finite.
  std::vector<int32_t> terms;
};

/// Costs a few dozen loads if the product has few zeros.
template <class T, class B>
NonzeroParts find_nonzero_parts(const Product<T, B>& product);

}  // namespace pullback::kernels
