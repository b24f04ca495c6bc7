// Float32 convolutions with small filters, as products that read the source through tables, and so copy no patches.
#pragma once

#include "pullback/kernels/convolution/convolution.h"

namespace pullback::kernels {

/// Returns false, having written nothing, for groups, large filters, small images, few results, and the gradient of a
/// strided convolution's input. For the input as the target, the weight must be finite.
bool box_convolve(const Convolution& problem, ConvolutionTarget target, const ConvolutionOperands<float>& operands);

}  // namespace pullback::kernels
