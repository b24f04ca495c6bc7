// What the layers over [batch, channels, positions...] share: a value for each channel, and a setting for each axis.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback::detail {

/// A vector with one value for each channel, shaped to broadcast against `rank` axes.
Tensor along_channels(const Tensor& vector, int64_t rank);

/// input * scale + shift, with one value of each for each channel. Either vector may be undefined.
Tensor scale_channels(const Tensor& input, const Tensor& scale, const Tensor& shift);

inline Ints owned(IntList values) { return {values.begin(), values.end()}; }

/// Every axis but the channels'.
Ints axes_beside_channels(int64_t rank);

/// Expands `values` to one for each of `axes`: it may hold that many, or one for all. Each must be at least `least`,
/// which is also the default for an empty list. `op` and `setting` are for error messages.
Ints for_each_spatial_axis(IntList values, int64_t axes, int64_t least, std::string_view op, std::string_view setting);

}  // namespace pullback::detail
