// Differentiable draws of a class.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

/// A relaxed draw along `axis`. With `hard` it is one-hot, and has the gradient of the relaxed one.
Tensor gumbel_softmax(const Tensor& logits, double temperature = 1, bool hard = false, int64_t axis = -1);

}  // namespace pullback
