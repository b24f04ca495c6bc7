// Losses over classes. `reduction` is "mean", "sum" or "none".
#pragma once

#include <string_view>

#include "pullback/core/tensor.h"

namespace pullback {

struct ClassLossOptions {
  Tensor weight;  ///< One for each class.
  int64_t ignore_index = -100;
  std::string_view reduction = "mean";
  double label_smoothing = 0;  ///< For cross-entropy only.
};

/// `logits` is [classes] or [batch, classes, ...]. `target` holds class numbers, or probabilities shaped like `logits`.
Tensor cross_entropy(const Tensor& logits, const Tensor& target, const ClassLossOptions& options = {});
Tensor nll_loss(const Tensor& log_probabilities, const Tensor& target, const ClassLossOptions& options = {});

}  // namespace pullback
