// The matrix exponential.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback::linalg {

/// The sum of aᵏ / k! over all k. Halves are computed in float32.
Tensor matrix_exp(const Tensor& a);

}  // namespace pullback::linalg
