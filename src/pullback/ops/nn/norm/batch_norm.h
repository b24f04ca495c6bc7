// Batch normalisation.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

/// Normalises each channel of [batch, channels, ...]. In training it uses the batch's statistics, and moves the running
/// ones, if they are defined, towards them by `momentum`. Otherwise it uses the running ones. `weight` and `bias` may
/// be undefined. `momentum` may be a tensor, so that a momentum which changes need not be read as a number.
Tensor batch_norm(const Tensor& input, const Tensor& running_mean, const Tensor& running_var, const Tensor& weight = {},
                  const Tensor& bias = {}, bool training = false, const Operand& momentum = 0.1, double eps = 1e-5);

}  // namespace pullback
