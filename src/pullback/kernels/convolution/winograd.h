// 3×3 convolutions by Winograd's F(2×2, 3×3), which needs 16 multiplications where the definition has 36.
#pragma once

#include "pullback/kernels/convolution.h"

namespace pullback::kernels {

/// Returns false, having written nothing, for other kinds of convolution and for sizes at which this is no faster.
///
/// The transforms only add and halve, so the error is that of a direct sum. Larger tiles would save more products,
/// but lose a digit. An infinite operand can give NaN where a direct sum gives infinity.
bool winograd_convolve(const Convolution& problem, ConvolutionTarget target, float* result, const float* first,
                       const float* second, const float* bias = nullptr);

}  // namespace pullback::kernels
