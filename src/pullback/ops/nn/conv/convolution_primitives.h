// A convolution relates an input, a weight and an output. Each primitive computes one of them from the other two, so
// the pullbacks of each are the other two primitives. All take (two operands, the result's shape, stride, padding,
// dilation, groups), in float32 or float64. The padding is that at the start of each axis; the shapes imply the padding
// at the end.
#pragma once

#include "pullback/core/op/op.h"
#include "pullback/kernels/convolution/convolution.h"

namespace pullback::detail {

/// (input, weight, ...)
extern const Op convolution_op;
/// (input, weight, ..., bias)
extern const Op biased_convolution_op;
/// (output, weight, ...), which is also the transposed convolution.
extern const Op convolution_input_op;
/// (output, input, ...)
extern const Op convolution_weight_op;

/// A call of the primitives in the kernel's terms, from the shapes of its three operands and its settings.
kernels::Convolution convolution_problem(IntList output, IntList input, IntList weight, bool channels_last,
                                         IntList stride, IntList padding, IntList dilation, int64_t groups);

}  // namespace pullback::detail
