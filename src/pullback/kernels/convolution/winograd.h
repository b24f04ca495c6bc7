// 3×3 convolutions by Winograd's F(2×2, 3×3), which needs 16 multiplications where the definition has 36.
#pragma once

#include "pullback/kernels/convolution/convolution.h"

namespace pullback::kernels {

/// Returns false, with the result unspecified, for other kinds of convolution, for sizes at which this is no faster,
/// and for values on which it would differ from a direct sum.
///
/// The transforms only add and halve, so the error is that of a direct sum over a whole tile. Larger tiles would save
/// more products, but lose a digit. Inputs under a zero tap cancel only up to that error, and not exactly, so filters
/// with masked taps are declined. Infinities cancel to NaN, so the function also returns false once it finds that the
/// result is not finite. An epilogue must not run twice, so with one the function itself mends the blocks that are not.
bool winograd_convolve(const Convolution& problem, ConvolutionTarget target,
                       const ConvolutionOperands<float>& operands);

}  // namespace pullback::kernels
