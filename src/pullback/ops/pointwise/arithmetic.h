// Pointwise arithmetic, with broadcasting and PyTorch's type promotion.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

Tensor neg(const Tensor& input);
Tensor abs(const Tensor& input);
Tensor sign(const Tensor& input);
Tensor square(const Tensor& input);
Tensor reciprocal(const Tensor& input);

/// input + alpha * other.
Tensor add(const Operand& input, const Operand& other, Scalar alpha = 1);
Tensor sub(const Operand& input, const Operand& other, Scalar alpha = 1);
Tensor mul(const Operand& input, const Operand& other);
/// True division: integers give floats.
Tensor div(const Operand& input, const Operand& other);
Tensor pow(const Operand& input, const Operand& exponent);

/// input + value * a * b.
Tensor addcmul(const Tensor& input, const Tensor& a, const Tensor& b, Scalar value = 1);
/// input + value * a / b.
Tensor addcdiv(const Tensor& input, const Tensor& a, const Tensor& b, Scalar value = 1);
/// input + weight * (end - input).
Tensor lerp(const Tensor& input, const Tensor& end, const Operand& weight);

inline Tensor operator-(const Tensor& input) { return neg(input); }
inline Tensor operator+(const Operand& a, const Operand& b) { return add(a, b); }
inline Tensor operator-(const Operand& a, const Operand& b) { return sub(a, b); }
inline Tensor operator*(const Operand& a, const Operand& b) { return mul(a, b); }
inline Tensor operator/(const Operand& a, const Operand& b) { return div(a, b); }
inline const Tensor& operator+=(const Tensor& a, const Operand& b) { return a.add_(b); }
inline const Tensor& operator-=(const Tensor& a, const Operand& b) { return a.sub_(b); }
inline const Tensor& operator*=(const Tensor& a, const Operand& b) { return a.mul_(b); }
inline const Tensor& operator/=(const Tensor& a, const Operand& b) { return a.div_(b); }

/// `pow` in float64 or complex128.
Tensor float_power(const Operand& input, const Operand& exponent);
Tensor positive(const Tensor& input);
/// other - alpha * input.
Tensor rsub(const Tensor& input, const Operand& other, Scalar alpha = 1);

}  // namespace pullback
