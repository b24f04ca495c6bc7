// Helpers for the axes and shapes of tensors that ops of many families share.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback::detail {

/// The last `count` axes, as negative numbers.
Ints trailing_axes(int64_t count);

/// The first `kept` sizes of `tensor`, and then `rest`.
Shape leading_sizes_and(const Tensor& tensor, int64_t kept, ShapeRef rest);
/// A vector, shaped to lie along an axis of a tensor of `rank` axes.
Tensor laid_along(const Tensor& vector, int64_t axis, int64_t rank);

/// Calls `op(tensor, axis)` with a tensor that has axes, and an axis counted from 0.
template <class AxisOp>
Tensor along_axis(const Tensor& input, int64_t axis, const AxisOp& op) {
  axis = wrap_axis(axis, input.dim());
  return input.dim() > 0 ? op(input, axis) : op(input.unsqueeze(0), axis).squeeze(0);
}

}  // namespace pullback::detail
