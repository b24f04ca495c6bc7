// Sorting along an axis, and `topk`. NaN sorts last, and equal elements keep their order.
#pragma once

#include "pullback/core/tensor.h"
#include "pullback/ops/support/values_and_indices.h"

namespace pullback {

Tensor argsort(const Tensor& input, int64_t axis = -1, bool descending = false);
ValuesAndIndices sort(const Tensor& input, int64_t axis = -1, bool descending = false);
ValuesAndIndices topk(const Tensor& input, SymInt k, int64_t axis = -1, bool largest = true);

}  // namespace pullback
