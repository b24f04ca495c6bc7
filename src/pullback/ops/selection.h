// Pointwise ops that choose among their operands.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

Tensor where(const Tensor& condition, const Operand& input, const Operand& other);
Tensor masked_fill(const Tensor& input, const Tensor& mask, const Operand& value);

/// NaN wins. A tie shares the gradient equally.
Tensor maximum(const Operand& input, const Operand& other);
Tensor minimum(const Operand& input, const Operand& other);

/// Either bound may be an undefined tensor.
Tensor clamp(const Tensor& input, const Operand& low, const Operand& high);
Tensor clamp_min(const Tensor& input, const Operand& low);
Tensor clamp_max(const Tensor& input, const Operand& high);

/// Zeroes what lies above (below) the given diagonal of the last two axes.
Tensor tril(const Tensor& input, int64_t diagonal = 0);
Tensor triu(const Tensor& input, int64_t diagonal = 0);

}  // namespace pullback
