// Dropout of elements or of whole channels, and dropout for self-normalising networks.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

Tensor dropout(const Tensor& input, double probability = 0.5, bool training = true);

/// Zeroes whole channels of [batch, channels, ...].
Tensor feature_dropout(const Tensor& input, double probability = 0.5, bool training = true);
/// Sets elements, or whole channels, to the limit of SELU, and restores zero mean and unit variance.
Tensor alpha_dropout(const Tensor& input, double probability = 0.5, bool training = true);
Tensor feature_alpha_dropout(const Tensor& input, double probability = 0.5, bool training = true);

}  // namespace pullback
