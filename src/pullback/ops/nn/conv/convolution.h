// Convolutions over [batch, channels, positions...], or one sample without the batch axis. The bias may be undefined.
// The result is channels-last if the input or the weight is.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

/// Each list has one value for each spatial axis, or one for all.
struct ConvOptions {
  Ints stride = {1};
  Ints padding = {0};
  Ints dilation = {1};
  int64_t groups = 1;
  bool same = false;  ///< In place of `padding`: as much as keeps the sizes, with the odd one at the end.
};

/// The weight is [outputs, inputs / groups, taps...].
Tensor conv1d(const Tensor& input, const Tensor& weight, const Tensor& bias = {}, const ConvOptions& options = {});
Tensor conv2d(const Tensor& input, const Tensor& weight, const Tensor& bias = {}, const ConvOptions& options = {});
Tensor conv3d(const Tensor& input, const Tensor& weight, const Tensor& bias = {}, const ConvOptions& options = {});

struct ConvTransposeOptions {
  Ints stride = {1};
  Ints padding = {0};
  Ints output_padding = {0};  ///< Chooses among the sizes that a strided convolution maps to the input's.
  Ints dilation = {1};
  int64_t groups = 1;
};

/// The weight is [inputs, outputs / groups, taps...].
Tensor conv_transpose1d(const Tensor& input, const Tensor& weight, const Tensor& bias = {},
                        const ConvTransposeOptions& options = {});
Tensor conv_transpose2d(const Tensor& input, const Tensor& weight, const Tensor& bias = {},
                        const ConvTransposeOptions& options = {});
Tensor conv_transpose3d(const Tensor& input, const Tensor& weight, const Tensor& bias = {},
                        const ConvTransposeOptions& options = {});

}  // namespace pullback
