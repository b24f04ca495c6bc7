// Softmax along an axis.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

Tensor softmax(const Tensor& input, int64_t axis, std::optional<DType> dtype = {});
Tensor log_softmax(const Tensor& input, int64_t axis, std::optional<DType> dtype = {});

}  // namespace pullback
