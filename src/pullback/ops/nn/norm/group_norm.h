// Normalisation of [batch, channels, ...] within each sample: group, instance and local response norms. A weight, a
// bias or a running statistic may be undefined.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

/// Normalises each sample's groups of channels.
Tensor group_norm(const Tensor& input, int64_t groups, const Tensor& weight = {}, const Tensor& bias = {},
                  double eps = 1e-5);
/// Normalises each channel of each sample, and moves the running statistics towards the batch's mean of theirs.
Tensor instance_norm(const Tensor& input, const Tensor& running_mean = {}, const Tensor& running_var = {},
                     const Tensor& weight = {}, const Tensor& bias = {}, bool use_input_stats = true,
                     double momentum = 0.1, double eps = 1e-5);
/// Divides by (k + alpha * the mean square of `size` neighbouring channels) ^ beta.
Tensor local_response_norm(const Tensor& input, int64_t size, double alpha = 1e-4, double beta = 0.75, double k = 1);

}  // namespace pullback
