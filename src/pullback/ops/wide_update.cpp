#include "pullback/ops/wide_update.h"

#include "pullback/core/thread_state.h"

namespace pullback::detail {

void update_widely(const Tensor& weight, const Tensor& grad, TensorList state,
                   FunctionRef<void(const Tensor&, const Tensor&, TensorList)> rule) {
  const NoGrad no_grad;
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

}  // namespace pullback::detail
