#include "pullback/nn/clip_grad.h"

#include <utility>
#include <vector>

#include "pullback/ops/optim/clip_grad.h"

namespace pullback::nn {

Tensor clip_grad_norm_(TensorList parameters, double max_norm, double order) {
  std::vector<Tensor> grads;
  for (const Tensor& parameter : parameters) {
    if (Tensor grad = parameter.grad(); grad.defined()) grads.push_back(std::move(grad));
  }
  return clip_by_norm_(grads, max_norm, order);
}

}  // namespace pullback::nn
