// Resizing an axis of floats by a linear filter. `T` is float or double.
#pragma once

#include <cstdint>
#include <span>

namespace pullback::kernels {

/// Output i is the sum over its taps t of `weights[i * taps + t]` times input `sources[i * taps + t]`.
struct AxisFilter {
  int64_t inputs;
  int64_t outputs;
  std::span<const int64_t> sources;
  std::span<const double> weights;
};

/// From contiguous [outer, inputs, inner] to [outer, outputs, inner], or by the filter's transpose the other way.
template <class T>
void filter_axis(const AxisFilter& filter, bool transposed, int64_t outer, int64_t inner, T* out, const T* input);

}  // namespace pullback::kernels
