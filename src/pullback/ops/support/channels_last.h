// The channels-last memory format, in which the second axis of [batch, channels, positions...] is innermost.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback::detail {

/// Whether a tensor of at least two axes has no gaps, and its channels innermost in memory.
bool is_dense_with_channels_last(const Tensor& tensor);

/// The same for any rank, but false if the tensor is also contiguous.
bool has_channels_last(const Tensor& tensor);

/// Whether a batch of images or volumes has its channels innermost and its other axes in order. It may have gaps, as a
/// slice of the channels has.
bool suggests_channels_last(const Tensor& tensor);

/// Dense strides for `shape`, contiguous or with the second axis innermost.
Shape spatial_strides(ShapeRef shape, bool channels_last);

/// For kernels: the tensor itself if it is dense in that layout, and otherwise a copy that is.
Tensor packed_spatial(const Tensor& tensor, bool channels_last);

}  // namespace pullback::detail
