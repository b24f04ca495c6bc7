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

/// These three return the result, the mean and the inverse of the deviation.
Tensors native_layer_norm(const Tensor& input, ShapeRef shape, const Tensor& weight, const Tensor& bias, double eps);
Tensors native_group_norm(const Tensor& input, const Tensor& weight, const Tensor& bias, SymInt batch, SymInt channels,
                          SymInt positions, int64_t groups, double eps);
Tensors native_batch_norm(const Tensor& input, const Tensor& weight, const Tensor& bias, const Tensor& running_mean,
                          const Tensor& running_var, bool training, double momentum, double eps);

}  // namespace pullback
