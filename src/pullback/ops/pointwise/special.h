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
/// input * log(other), which is 0 where `input` is.
Tensor xlogy(const Operand& input, const Operand& other);
/// log(exp(input) + exp(other)), without overflow.
Tensor logaddexp(const Tensor& input, const Tensor& other);

Tensor logaddexp2(const Tensor& a, const Tensor& b);
Tensor exp2(const Tensor& input);
Tensor asinh(const Tensor& input);
Tensor acosh(const Tensor& input);
Tensor atanh(const Tensor& input);
Tensor i0(const Tensor& input);
Tensor sinc(const Tensor& input);
/// With `eps`, the input is first clamped to [eps, 1 - eps].
Tensor logit(const Tensor& input, std::optional<double> eps = {});
Tensor mvlgamma(const Tensor& input, int64_t p);
/// The regularised incomplete gamma functions, lower and upper.
Tensor igamma(const Tensor& shape, const Tensor& x);
Tensor igammac(const Tensor& shape, const Tensor& x);

namespace special {

Tensor entr(const Tensor& input);
Tensor erfcx(const Tensor& input);
Tensor i1(const Tensor& input);
Tensor ndtr(const Tensor& input);
Tensor ndtri(const Tensor& input);
Tensor log_ndtr(const Tensor& input);
Tensor xlog1py(const Operand& input, const Operand& other);

}  // namespace special

}  // namespace pullback
