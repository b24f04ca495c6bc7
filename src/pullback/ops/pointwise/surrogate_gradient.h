// Gives a value other derivatives than those of the ops that computed it.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback::detail {

/// The elements of `value` with the derivatives of `surrogate`, which has the same shape and dtype.
Tensor with_derivatives_of(const Tensor& value, const Tensor& surrogate);
/// `value`, recorded as a function of `input` whose derivative is zero. `input` broadcasts to it.
Tensor with_zero_gradient(const Tensor& value, const Tensor& input);

}  // namespace pullback::detail
