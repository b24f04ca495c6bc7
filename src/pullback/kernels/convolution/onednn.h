// Float32 convolutions through oneDNN.
#pragma once

#include "pullback/kernels/convolution/convolution.h"

namespace pullback::kernels {

/// Returns false, having written nothing, if oneDNN has no fast kernel for the problem.
bool onednn_convolve(const Convolution& problem, ConvolutionTarget target, float* result, const float* first,
                     const float* second, const float* bias = nullptr);

}  // namespace pullback::kernels
