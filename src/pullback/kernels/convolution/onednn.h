// Float32 convolutions through oneDNN.
#pragma once

#include "pullback/kernels/convolution.h"

namespace pullback::kernels {

/// The operand that is computed from the other two.
enum class ConvolutionTarget : uint8_t { output, input, weight };

/// Returns false, having written nothing, if oneDNN has no fast kernel for the problem. `first` and `second` are the
/// other operands in the order output, input, weight.
bool onednn_convolve(const Convolution& problem, ConvolutionTarget target, float* result, const float* first,
                     const float* second, const float* bias = nullptr);

}  // namespace pullback::kernels
