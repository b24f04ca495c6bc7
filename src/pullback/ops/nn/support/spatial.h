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

/// One value of `setting` for each of `axes`, from as many or from one. Each must be at least `least`, which is also
/// what no values at all stand for.
Ints for_each_spatial_axis(IntList values, int64_t axes, int64_t least, std::string_view op, std::string_view setting);

}  // namespace pullback::detail
