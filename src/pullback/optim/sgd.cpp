#include "pullback/optim/sgd.h"

namespace pullback::optim {

Sgd::Sgd(TensorList parameters, const SgdOptions& options) : GroupedOptimizer({Slot{"momentum_buffer"}}) {
  add_group(parameters, options);
}

void Sgd::step() {
  for (auto& [parameter, group, state] : entries_) {
    const Tensor grad = parameter.grad();
    if (!grad.defined()) continue;
    const Tensor velocity = sgd_update(parameter, grad, state.empty() ? Tensor() : state[0], options_[group]);
    if (velocity.defined()) state = {velocity};
  }
}

}  // namespace pullback::optim
