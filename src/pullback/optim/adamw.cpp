#include "pullback/optim/adamw.h"

namespace pullback::optim {

AdamW::AdamW(TensorList parameters, const AdamOptions& options)
    : GroupedOptimizer({{.name = "step", .is_counter = true}, {.name = "exp_avg"}, {.name = "exp_avg_sq"}}) {
  add_group(parameters, options);
}

void AdamW::step() {
  struct Lists {
    std::vector<Tensor> weights, grads, steps, means, square_means;
  };
  std::vector<Lists> groups(options_.size());
  for (auto& [parameter, group, state] : entries_) {
    Tensor grad = parameter.grad();
    if (!grad.defined()) continue;
    if (state.empty()) state = zero_state(parameter);
    Lists& lists = groups[group];
    lists.weights.push_back(parameter);
    lists.grads.push_back(std::move(grad));
    lists.steps.push_back(state[0]);
    lists.means.push_back(state[1]);
    lists.square_means.push_back(state[2]);
  }
  for (size_t group = 0; group < groups.size(); ++group) {
    const auto& [weights, grads, steps, means, square_means] = groups[group];
    if (!weights.empty()) adam_update(weights, grads, {steps, means, square_means}, options_[group]);
  }
}

}  // namespace pullback::optim
