// Bitwise logic on integers and bools, shifts, `gcd` and `lcm`.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

Tensor bitwise_and(const Operand& input, const Operand& other);
Tensor bitwise_or(const Operand& input, const Operand& other);
Tensor bitwise_xor(const Operand& input, const Operand& other);
Tensor bitwise_not(const Tensor& input);

Tensor bitwise_left_shift(const Operand& input, const Operand& count);
Tensor bitwise_right_shift(const Operand& input, const Operand& count);
Tensor gcd(const Tensor& a, const Tensor& b);
Tensor lcm(const Tensor& a, const Tensor& b);

inline Tensor operator&(const Tensor& a, const Operand& b) { return bitwise_and(a, b); }
inline Tensor operator|(const Tensor& a, const Operand& b) { return bitwise_or(a, b); }
inline Tensor operator^(const Tensor& a, const Operand& b) { return bitwise_xor(a, b); }
inline Tensor operator~(const Tensor& input) { return bitwise_not(input); }

}  // namespace pullback
