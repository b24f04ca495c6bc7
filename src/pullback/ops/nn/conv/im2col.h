// The sliding windows of an image as the columns of a matrix, and back: `nn.functional`'s `unfold` and `fold`.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

/// Each window of an image as a column: [batch, channels * taps, windows]. The batch axis is optional.
Tensor im2col(const Tensor& input, IntList kernel, IntList dilation = {1}, IntList padding = {0}, IntList stride = {1});
/// The transpose of `im2col`, which sums where windows overlap.
Tensor col2im(const Tensor& columns, IntList size, IntList kernel, IntList dilation = {1}, IntList padding = {0},
              IntList stride = {1});

}  // namespace pullback
