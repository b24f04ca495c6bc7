// Ops on how a float is stored: `copysign`, `signbit`, `frexp`, `ldexp`, `nextafter` and `nan_to_num`.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

Tensor copysign(const Tensor& magnitude, const Operand& sign);
Tensor nextafter(const Tensor& input, const Tensor& towards);
Tensor signbit(const Tensor& input);
Tensor isposinf(const Tensor& input);
Tensor isneginf(const Tensor& input);
/// By default NaN becomes 0, and the infinities the extremes of the dtype.
Tensor nan_to_num(const Tensor& input, std::optional<double> nan = {}, std::optional<double> high = {},
                  std::optional<double> low = {});
/// The mantissas, and the exponents as int32.
std::pair<Tensor, Tensor> frexp(const Tensor& input);
Tensor ldexp(const Tensor& input, const Tensor& exponent);

}  // namespace pullback
