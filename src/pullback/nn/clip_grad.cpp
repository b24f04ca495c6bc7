#include "pullback/nn/clip_grad.h"

#include <utility>
#include <vector>

#include "pullback/core/dispatch/layers.h"
#include "pullback/core/thread_state.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/optim/clip_grad.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/clamp.h"

namespace pullback::nn {

Tensor clip_grad_norm_(TensorList parameters, double max_norm, double order) {
  std::vector<Tensor> grads;
  for (const Tensor& parameter : parameters) {
    if (Tensor grad = parameter.grad(); grad.defined()) grads.push_back(std::move(grad));
  }
  return clip_grads_(grads, max_norm, order);
}

Tensor clip_grads_(TensorList grads, double max_norm, double order) {
  const NoGrad no_grad;
  Tensor total = joint_norm(grads, order);
  scale_grads_to_norm_(grads, max_norm, total);
  // As in PyTorch, the norm of DTensors is a DTensor too.
  const bool is_subclass = !grads.empty() && pullback::detail::complete_subclass_of(grads[0]) != nullptr;
  return is_subclass ? total + new_zeros(grads[0], {}) : total;
}

void scale_grads_to_norm_(TensorList grads, double max_norm, const Tensor& total_norm) {
  constexpr double kAgainstZero = 1e-6;
  const NoGrad no_grad;
  const Tensor factor = clamp_max(max_norm / (total_norm + kAgainstZero), 1);
  for (const Tensor& grad : grads) grad *= factor;
}

}  // namespace pullback::nn
