#include "pullback/ops/optim/update_support.h"

#include "pullback/core/thread_state.h"
#include "pullback/ops/optim/adam.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/shape/view_as_real.h"

namespace pullback::detail {

void update_widely(const Tensor& weight, const Tensor& grad, TensorList state,
                   FunctionRef<void(const Tensor&, const Tensor&, TensorList)> rule) {
  const NoGrad no_grad;
  if (weight.is_complex()) {
    Tensors parts;
    for (const Tensor& each : state) parts.push_back(each.is_complex() ? view_as_real(each) : each);
    return rule(view_as_real(weight), view_as_real(grad), parts);
  }
  if (!is_half(weight.dtype())) return rule(weight, grad, state);
  const auto wide = [](const Tensor& tensor) { return is_half(tensor.dtype()) ? tensor.to(DType::float32) : tensor; };
  const Tensor wide_weight = wide(weight);
  Tensors wide_state;
  for (const Tensor& each : state) wide_state.push_back(wide(each));
  rule(wide_weight, wide(grad), wide_state);
  weight.copy_(wide_weight);
  for (size_t i = 0; i < state.size(); ++i) {
    if (!wide_state[i].is_same(state[i])) state[i].copy_(wide_state[i]);
  }
}

Tensor descent_gradient(std::string_view name, const Tensor& weight, const Tensor& grad, TensorList state, size_t slots,
                        const AdamOptions& options) {
  check(grad.layout() == Layout::strided, "{} does not support sparse gradients; use SparseAdam, Adagrad or SGD", name);
  check(state.size() >= slots, "{} needs {} tensors of state for a weight, got {}", name, slots, state.size());
  Tensor signed_grad = options.maximize ? -grad : grad;
  if (options.weight_decay == 0) return signed_grad;
  if (!options.decoupled) return add(signed_grad, weight, options.weight_decay);
  weight *= 1 - options.lr * options.weight_decay;
  return signed_grad;
}

const Tensor& moved_towards(const Tensor& average, const Tensor& value, double keep) {
  return average.mul_(keep).add_(value, 1 - keep);
}

}  // namespace pullback::detail
