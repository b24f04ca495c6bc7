// A convolution relates an input, a weight and an output. Each primitive computes one of them from the other two, so
// the pullbacks of each are the other two primitives. All take (two operands, the result's shape, stride, padding,
// dilation, groups), in float32 or float64. The padding is that at the start of each axis; the shapes imply the padding
// at the end.
#pragma once

#include "pullback/core/op/op.h"

namespace pullback::detail {

// All take (two operands, the result's shape, stride, padding, dilation, groups), in float32 or float64. The padding is
// that before each axis; the shapes imply what comes after.

/// (input, weight, ...)
extern const Op convolution_op;
/// (input, weight, ..., bias)
extern const Op biased_convolution_op;
/// (output, weight, ...), which is also the transposed convolution.
extern const Op convolution_input_op;
/// (output, input, ...)
extern const Op convolution_weight_op;

}  // namespace pullback::detail
