// Bitwise logic on integers and bools, shifts, `gcd` and `lcm`.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

Tensor bitwise_and(const Operand& input, const Operand& other);
Tensor bitwise_or(const Operand& input, const Operand& other);
Tensor bitwise_xor(const Operand& input, const Operand& other);
Tensor bitwise_not(const Tensor& input);

}  // namespace pullback
