// The lower and upper triangles of matrices.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

/// Zeroes what lies above (below) the given diagonal of the last two axes.
Tensor tril(const Tensor& input, int64_t diagonal = 0);
Tensor triu(const Tensor& input, int64_t diagonal = 0);

/// The coordinates of the triangle, as two rows.
Tensor tril_indices(SymInt rows, SymInt columns, int64_t offset = 0, TensorOptions options = {});
Tensor triu_indices(SymInt rows, SymInt columns, int64_t offset = 0, TensorOptions options = {});

}  // namespace pullback
