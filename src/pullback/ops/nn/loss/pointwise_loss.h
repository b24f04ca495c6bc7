// Losses that compare each element with its target, such as `mse_loss`. `reduction` is "mean", "sum" or "none".
#pragma once

#include <string_view>

#include "pullback/core/tensor.h"

namespace pullback {

Tensor mse_loss(const Tensor& input, const Tensor& target, std::string_view reduction = "mean");
Tensor l1_loss(const Tensor& input, const Tensor& target, std::string_view reduction = "mean");

// A weight broadcasts to the losses, and may be undefined.

/// Quadratic within `delta` of the target, and linear with slope `delta` beyond.
Tensor huber_loss(const Tensor& input, const Tensor& target, std::string_view reduction = "mean", double delta = 1,
                  const Tensor& weight = {});
/// Huber's loss divided by `beta`, which is the L1 loss at 0.
Tensor smooth_l1_loss(const Tensor& input, const Tensor& target, std::string_view reduction = "mean", double beta = 1);

/// Each logarithm is at least -100.
Tensor binary_cross_entropy(const Tensor& probabilities, const Tensor& target, const Tensor& weight = {},
                            std::string_view reduction = "mean");
Tensor binary_cross_entropy_with_logits(const Tensor& logits, const Tensor& target, const Tensor& weight = {},
                                        std::string_view reduction = "mean", const Tensor& positive_weight = {});

/// `reduction` may also be "batchmean", the sum divided by the size of the first axis.
Tensor kl_div(const Tensor& log_probabilities, const Tensor& target, std::string_view reduction = "mean",
              bool log_target = false);

// With `full`, these two add the terms that do not depend on the prediction.
Tensor poisson_nll_loss(const Tensor& input, const Tensor& target, bool log_input = true, bool full = false,
                        double eps = 1e-8, std::string_view reduction = "mean");
/// `variance` may lack the last axis. One below `eps` counts as `eps`, but keeps its gradient.
Tensor gaussian_nll_loss(const Tensor& mean, const Tensor& target, const Operand& variance, bool full = false,
                         double eps = 1e-6, std::string_view reduction = "mean");

}  // namespace pullback
