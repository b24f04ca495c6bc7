// Vector norms. The norms of matrices are in `linalg/matrix_norm.cpp`.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

/// The gradient is 0 where the norm is.
Tensor vector_norm(const Tensor& input, double order = 2, IntList axes = {}, bool keepdim = false,
                   std::optional<DType> dtype = {});

}  // namespace pullback
