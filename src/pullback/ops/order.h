// Ops that find elements by their rank along an axis. NaN sorts last but wins `min` and `max`; among equals the first
// wins.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

struct ValuesAndIndices {
  Tensor values;
  Tensor indices;
};

/// Without an axis, the position in the flattened tensor.
Tensor argmax(const Tensor& input, std::optional<int64_t> axis = {}, bool keepdim = false);
Tensor argmin(const Tensor& input, std::optional<int64_t> axis = {}, bool keepdim = false);
ValuesAndIndices max(const Tensor& input, int64_t axis, bool keepdim = false);
ValuesAndIndices min(const Tensor& input, int64_t axis, bool keepdim = false);

Tensor argsort(const Tensor& input, int64_t axis = -1, bool descending = false);
ValuesAndIndices sort(const Tensor& input, int64_t axis = -1, bool descending = false);
ValuesAndIndices topk(const Tensor& input, SymInt k, int64_t axis = -1, bool largest = true);

}  // namespace pullback
