// Any float32 convolution as a matrix product, whose patches are copied a cache's worth at a time.
#pragma once

#include "pullback/kernels/convolution/convolution.h"

namespace pullback::kernels {

/// For the input as the target, the weight must be finite: it also multiplies zeros that stand for no output.
void patch_convolve(const Convolution& problem, ConvolutionTarget target, const ConvolutionOperands<float>& operands);

}  // namespace pullback::kernels
