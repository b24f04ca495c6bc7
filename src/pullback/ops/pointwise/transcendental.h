// Roots, exponentials, logarithms and trigonometry. Integers give the default floating dtype.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

Tensor sqrt(const Tensor& input);
Tensor rsqrt(const Tensor& input);
Tensor exp(const Tensor& input);
Tensor expm1(const Tensor& input);
Tensor log(const Tensor& input);
Tensor log1p(const Tensor& input);
Tensor sin(const Tensor& input);
Tensor cos(const Tensor& input);
Tensor tan(const Tensor& input);
Tensor asin(const Tensor& input);
Tensor acos(const Tensor& input);
Tensor atan(const Tensor& input);
Tensor atan2(const Tensor& y, const Tensor& x);
Tensor sinh(const Tensor& input);
Tensor cosh(const Tensor& input);
Tensor erf(const Tensor& input);
Tensor tanh(const Tensor& input);

Tensor log2(const Tensor& input);
Tensor log10(const Tensor& input);
Tensor hypot(const Tensor& a, const Tensor& b);
Tensor deg2rad(const Tensor& input);
Tensor rad2deg(const Tensor& input);

}  // namespace pullback
