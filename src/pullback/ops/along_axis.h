// Lets an op that works along one axis accept a zero-dimensional tensor, as if it had one axis of size 1.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback::detail {

/// Calls `op(tensor, axis)` with a tensor that has axes, and an axis counted from 0.
template <class AxisOp>
Tensor along_axis(const Tensor& input, int64_t axis, const AxisOp& op) {
  axis = wrap_axis(axis, input.dim());
  return input.dim() > 0 ? op(input, axis) : op(input.unsqueeze(0), axis).squeeze(0);
}

}  // namespace pullback::detail
