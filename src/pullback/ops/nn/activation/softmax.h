// Softmax along an axis, and the differentiable draws that are built on it.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

Tensor softmax(const Tensor& input, int64_t axis, std::optional<DType> dtype = {});
Tensor log_softmax(const Tensor& input, int64_t axis, std::optional<DType> dtype = {});

/// A relaxed draw along `axis`. With `hard` it is one-hot, and has the gradient of the relaxed one.
Tensor gumbel_softmax(const Tensor& logits, double temperature = 1, bool hard = false, int64_t axis = -1);

}  // namespace pullback
