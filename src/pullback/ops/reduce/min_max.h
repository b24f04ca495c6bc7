// The largest and smallest elements, and their positions. NaN wins, and among equal elements the first one.
// An empty list of axes means every axis.
#pragma once

#include "pullback/core/tensor.h"
#include "pullback/ops/support/values_and_indices.h"

namespace pullback {

/// Ties share the gradient equally.
Tensor amax(const Tensor& input, IntList axes = {}, bool keepdim = false);
Tensor amin(const Tensor& input, IntList axes = {}, bool keepdim = false);

/// Without an axis, the position in the flattened tensor.
Tensor argmax(const Tensor& input, std::optional<int64_t> axis = {}, bool keepdim = false);
Tensor argmin(const Tensor& input, std::optional<int64_t> axis = {}, bool keepdim = false);
ValuesAndIndices max(const Tensor& input, int64_t axis, bool keepdim = false);
ValuesAndIndices min(const Tensor& input, int64_t axis, bool keepdim = false);

std::pair<Tensor, Tensor> aminmax(const Tensor& input, std::optional<int64_t> axis = {}, bool keepdim = false);

inline Tensor max(const Tensor& input) { return amax(input); }
inline Tensor min(const Tensor& input) { return amin(input); }

}  // namespace pullback
