// Normalisations that are composed of other ops. A weight, a bias or a running statistic may be undefined.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

/// Divides by the root mean square over the trailing axes. `eps` defaults to that of float32, or of float64.
Tensor rms_norm(const Tensor& input, ShapeRef normalized_shape, const Tensor& weight = {},
                std::optional<double> eps = {});

// These three take [batch, channels, ...].

/// Normalises each sample's groups of channels.
Tensor group_norm(const Tensor& input, int64_t groups, const Tensor& weight = {}, const Tensor& bias = {},
                  double eps = 1e-5);
/// Normalises each channel of each sample, and moves the running statistics towards the batch's mean of theirs.
Tensor instance_norm(const Tensor& input, const Tensor& running_mean = {}, const Tensor& running_var = {},
                     const Tensor& weight = {}, const Tensor& bias = {}, bool use_input_stats = true,
                     double momentum = 0.1, double eps = 1e-5);
/// Divides by (k + alpha * the mean square of `size` neighbouring channels) ^ beta.
Tensor local_response_norm(const Tensor& input, int64_t size, double alpha = 1e-4, double beta = 0.75, double k = 1);

/// `direction`, scaled so that its slices along `axis` have the norms in `magnitude`. -1 means the whole tensor.
Tensor weight_norm(const Tensor& direction, const Tensor& magnitude, int64_t axis = 0);
/// The norm of each slice along `axis`, shaped to broadcast. -1 means the whole tensor.
Tensor norm_except_dim(const Tensor& input, double order = 2, int64_t axis = 0);

}  // namespace pullback
