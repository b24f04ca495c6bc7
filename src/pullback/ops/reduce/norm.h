// Vector norms. The norms of matrices are in `linalg/matrix_norm.cpp`.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

/// The gradient is 0 where the norm is.
Tensor vector_norm(const Tensor& input, double order = 2, IntList axes = {}, bool keepdim = false,
                   std::optional<DType> dtype = {});

/// Scales down each slice along `axis` whose norm exceeds `limit`.
Tensor renorm(const Tensor& input, double p, int64_t axis, double limit);
Tensor norm(const Tensor& input, double order = 2, IntList axes = {}, bool keepdim = false);

}  // namespace pullback
