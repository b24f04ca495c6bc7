// Reading and building the diagonals of matrices.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

/// A view in which a new last axis replaces the two. A positive `offset` lies above the main diagonal.
Tensor diagonal(const Tensor& input, int64_t offset = 0, int64_t axis1 = 0, int64_t axis2 = 1);
/// Matrices that have the last axis of `input` on a diagonal, and zeros elsewhere.
Tensor diag_embed(const Tensor& input, int64_t offset = 0, int64_t axis1 = -2, int64_t axis2 = -1);

}  // namespace pullback
