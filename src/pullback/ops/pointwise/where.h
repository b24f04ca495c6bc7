// Chooses between two operands by a mask.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

Tensor where(const Tensor& condition, const Operand& input, const Operand& other);
Tensor masked_fill(const Tensor& input, const Tensor& mask, const Operand& value);

}  // namespace pullback
