// Float32 depthwise convolutions of images whose channels are last, which are read and written where they lie.
#pragma once

#include "pullback/kernels/convolution/convolution.h"

namespace pullback::kernels {

/// Has the contract of `depthwise_convolve`. It serves the common widths and strides of windows without dilation.
bool pixel_depthwise_convolve(const Convolution& problem, ConvolutionTarget target,
                              const ConvolutionOperands<float>& operands);

}  // namespace pullback::kernels
