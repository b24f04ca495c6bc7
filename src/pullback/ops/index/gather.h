// Reading and writing along one axis at positions that a tensor of the same rank gives.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

/// For axis 0: result[i][j] = input[index[i][j]][j].
Tensor gather(const Tensor& input, int64_t axis, const Tensor& index);
/// A copy of `input` in which, for axis 0, [index[i][j]][j] = source[i][j].
Tensor scatter(const Tensor& input, int64_t axis, const Tensor& index, const Operand& source);
Tensor scatter_add(const Tensor& input, int64_t axis, const Tensor& index, const Tensor& source);

/// Adds a last axis of `classes` int64 values. With -1 it is one more than the largest label.
Tensor one_hot(const Tensor& labels, SymInt classes = -1);

}  // namespace pullback
