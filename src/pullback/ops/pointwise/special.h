// Special functions. Integers give the default floating dtype.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

Tensor erfc(const Tensor& input);
Tensor erfinv(const Tensor& input);
Tensor lgamma(const Tensor& input);
Tensor digamma(const Tensor& input);
/// The `order`th derivative of digamma.
Tensor polygamma(int64_t order, const Tensor& input);
/// The modified Bessel functions of the first kind, times exp(-|input|).
Tensor i0e(const Tensor& input);
Tensor i1e(const Tensor& input);
/// The sum of (other + k)^-input over k >= 0.
Tensor zeta(const Operand& input, const Operand& other);
/// input * log(other), which is 0 where `input` is.
Tensor xlogy(const Operand& input, const Operand& other);
/// log(exp(input) + exp(other)), without overflow.
Tensor logaddexp(const Tensor& input, const Tensor& other);

}  // namespace pullback
