// Ops that cut, spread and turn whole tensors, in the manner of NumPy.
#pragma once

#include <string_view>

#include "pullback/core/tensor.h"

namespace pullback {

/// `count` views whose lengths differ by at most 1, the longer first.
Tensors tensor_split(const Tensor& input, int64_t count, int64_t axis = 0);
/// Views of the tensors in their common shape.
Tensors broadcast_tensors(TensorList tensors);
/// Spreads the `i`th vector along axis `i` of a grid. With "xy", the first two swap axes.
Tensors meshgrid(TensorList vectors, std::string_view indexing = "ij");
/// Shifts elements forward, and around the end. Without axes, it shifts the flattened tensor.
Tensor roll(const Tensor& input, ShapeRef shifts, IntList axes = {});
/// `repeat`, with missing leading counts taken as 1.
Tensor tile(const Tensor& input, ShapeRef counts);

}  // namespace pullback
