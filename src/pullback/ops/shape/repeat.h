// Repeats a tensor or its elements: `repeat`, `tile`, `repeat_interleave`, `broadcast_tensors` and `meshgrid`.
#pragma once

#include <string_view>

#include "pullback/core/tensor.h"

namespace pullback {

/// Tiles the input `counts[i]` times along each axis, adding leading axes if there are more counts.
Tensor repeat(const Tensor& input, ShapeRef counts);
/// Views of the tensors in their common shape.
Tensors broadcast_tensors(TensorList tensors);
/// Spreads the `i`th vector along axis `i` of a grid. With "xy", the first two swap axes.
Tensors meshgrid(TensorList vectors, std::string_view indexing = "ij");
/// `repeat`, with missing leading counts taken as 1.
Tensor tile(const Tensor& input, ShapeRef counts);
/// Repeats each slice along `axis`, or each element of the flattened tensor, `count` times in a row.
Tensor repeat_interleave(const Tensor& input, SymInt count, std::optional<int64_t> axis = {});

/// One row for each way to pick an element from every vector.
Tensor cartesian_prod(TensorList vectors);

}  // namespace pullback
