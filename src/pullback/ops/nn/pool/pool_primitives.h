// Pooling over [..., height, width, lanes], a form that contiguous and channels-last data both take as a view.
#pragma once

#include "pullback/core/op/op.h"

namespace pullback::detail {

// Each list has a value for the height and one for the width. `size` is the result's.

/// (input, size, kernel, stride, padding, dilation): the position of each window's maximum, as `y * width + x`.
extern const Op max_pool_indices_op;

/// (input, size, kernel, stride, padding, count_include_pad, divisor or 0, transposed), in float32 or float64. Without
/// a kernel the windows are adaptive. Transposed, it spreads each element over its window.
extern const Op avg_pool_op;

}  // namespace pullback::detail
