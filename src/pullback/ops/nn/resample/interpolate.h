// Resizes the spatial axes of [batch, channels, positions...].
#pragma once

#include <string_view>
#include <vector>

#include "pullback/core/tensor.h"

namespace pullback {

struct InterpolateOptions {
  /// "nearest", "nearest-exact", "area", "linear", "bilinear", "trilinear", "bicubic" or "lanczos".
  std::string_view mode = "nearest";
  bool align_corners = false;  ///< Whether the centres of the corner elements coincide, rather than their outer edges.
  bool antialias = false;      ///< Widens the filter when shrinking.
  std::vector<double> scales = {};  ///< The scale factor of each axis, in place of the ratio of the sizes.
};

/// `size` has one value for each spatial axis.
Tensor interpolate(const Tensor& input, IntList size, const InterpolateOptions& options = {});

}  // namespace pullback
