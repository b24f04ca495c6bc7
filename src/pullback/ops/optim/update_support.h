// What the optimizers' update rules share.
#pragma once

#include "pullback/base/function_ref.h"
#include "pullback/core/tensor.h"
#include "pullback/ops/optim/adam.h"

namespace pullback::detail {

/// Calls `rule(weight, grad, state)` without grad mode. Halves go to it as float32 copies, and the weight and the state
/// are then rounded once. In float16 an `eps` of 1e-8 would be 0, and so would the square of a small gradient.
/// Complex tensors go to it as views of their parts, each of which is thus a weight of its own.
void update_widely(const Tensor& weight, const Tensor& grad, TensorList state,
                   FunctionRef<void(const Tensor&, const Tensor&, TensorList)> rule);

/// The gradient to descend along, including weight decay. A `decoupled` decay shrinks the weight in place instead.
Tensor descent_gradient(std::string_view name, const Tensor& weight, const Tensor& grad, TensorList state, size_t slots,
                        const AdamOptions& options);

/// Updates a running average in place.
const Tensor& moved_towards(const Tensor& average, const Tensor& value, double keep);

/// The parameters with which the signature of each rule for one weight starts. A macro, so that it joins string
/// literals.
#define PULLBACK_ONE_WEIGHT "Tensor weight, Tensor grad, Tensor[] state, float lr, "

/// Adapts a rule that takes an options struct to an op's flat list of arguments.
template <auto rule, class... Fields>
Tensors with_flat_options(const Tensor& weight, const Tensor& grad, TensorList state, Fields... fields) {
  rule(weight, grad, state, {fields...});
  return {};
}

}  // namespace pullback::detail
