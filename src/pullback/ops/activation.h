// Pointwise activations.
#pragma once

#include <string_view>

#include "pullback/core/tensor.h"

namespace pullback {

Tensor relu(const Tensor& input);
Tensor leaky_relu(const Tensor& input, double negative_slope = 0.01);
Tensor tanh(const Tensor& input);
Tensor sigmoid(const Tensor& input);
Tensor silu(const Tensor& input);
/// `approximate` is "none" for the exact form, or "tanh" for GPT-2's.
Tensor gelu(const Tensor& input, std::string_view approximate = "none");
Tensor softplus(const Tensor& input, double beta = 1, double threshold = 20);

}  // namespace pullback
