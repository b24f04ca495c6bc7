// Reading and building the diagonals of matrices.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

/// A view in which a new last axis replaces the two. A positive `offset` lies above the main diagonal.
Tensor diagonal(const Tensor& input, int64_t offset = 0, int64_t axis1 = 0, int64_t axis2 = 1);
/// Matrices that have the last axis of `input` on a diagonal, and zeros elsewhere.
Tensor diag_embed(const Tensor& input, int64_t offset = 0, int64_t axis1 = -2, int64_t axis2 = -1);

/// The diagonal of a matrix, or the matrix that has a vector as its diagonal.
Tensor diag(const Tensor& input, int64_t offset = 0);
Tensor diagonal_scatter(const Tensor& input, const Tensor& values, int64_t offset = 0, int64_t rows = 0,
                        int64_t columns = 1);
/// With `wrap`, the diagonal of a tall matrix starts again after a row is skipped.
Tensor fill_diagonal_(const Tensor& input, Scalar value, bool wrap = false);

}  // namespace pullback
