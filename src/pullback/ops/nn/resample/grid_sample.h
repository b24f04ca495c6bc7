// Reads [batch, channels, positions...] at points between its elements.
#pragma once

#include <string_view>

#include "pullback/core/tensor.h"

namespace pullback {

/// Reads an image or a volume at the points of `grid`, [batch, positions..., 2 or 3]. A point lists its coordinates
/// from the last axis backwards, each from -1 to 1. `mode` is "bilinear", "nearest" or "bicubic", and `padding` is
/// "zeros", "border" or "reflection".
Tensor grid_sample(const Tensor& input, const Tensor& grid, std::string_view mode = "bilinear",
                   std::string_view padding = "zeros", bool align_corners = false);
/// The grid that the matrices `theta`, [batch, 2, 3] or [batch, 3, 4], map a result of shape `size` to.
Tensor affine_grid(const Tensor& theta, ShapeRef size, bool align_corners = false);

}  // namespace pullback
