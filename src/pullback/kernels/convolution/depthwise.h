// Float32 convolutions with many groups of few channels, depthwise ones above all. Each group takes a lane of a vector.
#pragma once

#include "pullback/kernels/convolution/convolution.h"

namespace pullback::kernels {

/// Returns false, having written nothing, for other kinds of convolution, and for windows that span too many pixels.
/// For the input as the target, the weight must be finite: it also multiplies zeros that stand for no output.
bool depthwise_convolve(const Convolution& problem, ConvolutionTarget target,
                        const ConvolutionOperands<float>& operands);

}  // namespace pullback::kernels
