// `clamp`, and the larger or smaller of two operands.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

/// NaN wins. A tie shares the gradient equally.
Tensor maximum(const Operand& input, const Operand& other);
Tensor minimum(const Operand& input, const Operand& other);

/// Either bound may be an undefined tensor.
Tensor clamp(const Tensor& input, const Operand& low, const Operand& high);
Tensor clamp_min(const Tensor& input, const Operand& low);
Tensor clamp_max(const Tensor& input, const Operand& high);

/// A number wins over NaN.
Tensor fmax(const Tensor& input, const Tensor& other);
Tensor fmin(const Tensor& input, const Tensor& other);
/// 0 below zero and 1 above it.
Tensor heaviside(const Tensor& input, const Tensor& at_zero);

}  // namespace pullback
