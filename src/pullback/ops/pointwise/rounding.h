// Rounding, and division that rounds.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

Tensor floor(const Tensor& input);
Tensor ceil(const Tensor& input);
Tensor trunc(const Tensor& input);
/// Halves go to the even neighbour.
Tensor round(const Tensor& input);

Tensor floor_divide(const Operand& input, const Operand& other);
Tensor trunc_divide(const Operand& input, const Operand& other);
/// Has the sign of `other`, as in Python.
Tensor remainder(const Operand& input, const Operand& other);
/// Has the sign of `input`, as in C.
Tensor fmod(const Operand& input, const Operand& other);

Tensor frac(const Tensor& input);

}  // namespace pullback
