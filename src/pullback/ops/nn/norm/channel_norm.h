// What the primitives of batch and group normalisation share.
#pragma once

#include "pullback/core/op/op.h"
#include "pullback/kernels/batch_norm/batch_norm.h"

namespace pullback::detail {

/// A result with the shape and the memory format of the input.
TensorMeta like_batch(const Tensor& input, bool wanted = true);
TensorMeta one_for_each_channel(const Tensor& input, bool wanted = true);

/// `out` is the output, the mean, the inverse deviation, and optionally the unbiased variance.
void run_norm(const kernels::ChannelLayout& layout, TensorList out, const Tensor& input, const Tensor& weight,
              const Tensor& bias, double eps);

/// `out` is the gradients of the input, the weight and the bias, any of which may be undefined.
void run_norm_backward(const kernels::ChannelLayout& layout, TensorList out, const Tensor& grad, const Tensor& input,
                       const Tensor& weight, const Tensor& mean, const Tensor& inverse_deviation);

}  // namespace pullback::detail
