// The lower and upper triangles of matrices.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

/// Zeroes what lies above (below) the given diagonal of the last two axes.
Tensor tril(const Tensor& input, int64_t diagonal = 0);
Tensor triu(const Tensor& input, int64_t diagonal = 0);

}  // namespace pullback
