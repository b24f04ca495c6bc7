// What the ops over [batch, channels, positions...] share: the channels-last layout, and settings for each axis.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback::detail {

/// Whether a tensor of at least two axes has no gaps, and its channels innermost in memory.
bool is_dense_with_channels_last(const Tensor& tensor);

/// The same for any rank, but false if the tensor is also contiguous.
bool has_channels_last(const Tensor& tensor);

/// Dense strides for `shape`, contiguous or with the second axis innermost.
Shape spatial_strides(ShapeRef shape, bool channels_last);

/// For kernels: the tensor itself if it is dense in that layout, and otherwise a copy that is.
Tensor packed_spatial(const Tensor& tensor, bool channels_last);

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
