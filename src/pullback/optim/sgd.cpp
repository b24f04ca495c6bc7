#include "pullback/optim/sgd.h"

#include <algorithm>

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

StateDict Sgd::blank_state_dict() const {
  const auto has_momentum = [](const SgdOptions& options) { return options.momentum != 0; };
  return std::ranges::any_of(options_, has_momentum) ? Optimizer::blank_state_dict() : StateDict();
}

}  // namespace pullback::optim
