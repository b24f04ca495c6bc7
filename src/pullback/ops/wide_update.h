// Lets an optimizer's rule work in float32 on weights, gradients and state that are halves.
#pragma once

#include "pullback/base/function_ref.h"
#include "pullback/core/tensor.h"

namespace pullback::detail {

/// Calls `rule(weight, grad, state)` without grad mode. Halves go to it as float32 copies, and the weight and the state
/// are then rounded once. In float16 an `eps` of 1e-8 would be 0, and so would the square of a small gradient.
void update_widely(const Tensor& weight, const Tensor& grad, TensorList state,
                   FunctionRef<void(const Tensor&, const Tensor&, TensorList)> rule);

}  // namespace pullback::detail
