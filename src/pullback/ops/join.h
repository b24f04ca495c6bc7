// Ops that assemble a new tensor from whole tensors.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

Tensor cat(TensorList tensors, int64_t axis = 0);
Tensor stack(TensorList tensors, int64_t axis = 0);
/// Tiles the input `counts[i]` times along each axis, adding leading axes if there are more counts.
Tensor repeat(const Tensor& input, ShapeRef counts);
/// `widths` holds (before, after) pairs from the last axis backwards. A negative width crops.
Tensor constant_pad(const Tensor& input, ShapeRef widths, Scalar value = 0);

}  // namespace pullback
