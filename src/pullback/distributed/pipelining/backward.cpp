#include "pullback/distributed/pipelining/backward.h"

#include "pullback/autograd/engine/engine.h"
#include "pullback/autograd/history.h"

namespace pullback::pipelining {

StageOutputs::StageOutputs(TensorList outputs) {
  for (const Tensor& output : outputs) {
    const bool counts = output.defined() && output.requires_grad();
    edges_.push_back(counts ? autograd::gradient_edge(output) : autograd::Edge());
    own_seeds_.push_back(counts ? autograd::detail::seed_for(output, {}) : Tensor());
  }
}

std::pair<std::vector<autograd::Edge>, Tensors> StageOutputs::roots_and_seeds(TensorList grads) const {
  check(grads.empty() || grads.size() == edges_.size(), "the stage has {} outputs, but got {} gradients", edges_.size(),
        grads.size());
  std::vector<autograd::Edge> roots;
  Tensors seeds;
  for (size_t i = 0; i < edges_.size(); ++i) {
    if (!edges_[i].node || (!grads.empty() && !grads[i].defined())) continue;
    roots.push_back(edges_[i]);
    seeds.push_back(grads.empty() ? own_seeds_[i] : grads[i]);
  }
  return {std::move(roots), std::move(seeds)};
}

Tensors StageOutputs::backward(TensorList grads, TensorList inputs, bool retain_graph) const {
  const auto [roots, seeds] = roots_and_seeds(grads);
  const auto has_grad = [](const Tensor& input) { return input.defined() && input.requires_grad(); };
  for (const Tensor& input : inputs) {
    if (has_grad(input)) input.retain_grad();
  }
  autograd::backward_from(roots, seeds, {}, {.retain_graph = retain_graph});
  Tensors found;
  for (const Tensor& input : inputs) found.push_back(has_grad(input) ? input.grad() : Tensor());
  for (const Tensor& input : inputs) {
    if (has_grad(input)) input.set_grad({});
  }
  return found;
}

autograd::InputHalf StageOutputs::backward_input(TensorList grads, TensorList inputs) const {
  const auto [roots, seeds] = roots_and_seeds(grads);
  std::vector<autograd::Edge> targets;
  for (const Tensor& input : inputs)
    targets.push_back(input.defined() ? autograd::gradient_edge(input) : autograd::Edge());
  return autograd::backward_input_half(roots, seeds, targets);
}

}  // namespace pullback::pipelining
