#include "pullback/nn/module.h"

#include <unordered_map>
#include <unordered_set>

#include "pullback/core/thread_state.h"

namespace pullback::nn {

void Module::walk(const Members& members, const std::string& prefix, TensorVisitor on_tensor, ChildVisitor on_child) {
  for (const auto& [name, part] : members) {
    if (const auto* parameter = std::get_if<const Tensor*>(&part)) {
      if ((*parameter)->defined()) on_tensor(prefix + name, **parameter, true);
    } else if (const auto* buffer = std::get_if<const Buffer*>(&part)) {
      if ((*buffer)->defined()) on_tensor(prefix + name, **buffer, false);
    } else if (const auto* child = std::get_if<const Module*>(&part)) {
      on_child(**child);
      walk((*child)->members(), prefix + name + '.', on_tensor, on_child);
    } else {
      walk(std::get<Members>(part), prefix + name + '.', on_tensor, on_child);
    }
  }
}

void Module::for_each_tensor(TensorVisitor visit) const {
  walk(members(), "", visit, [](const Module&) {});
}

std::vector<std::pair<std::string, Tensor>> Module::named_parameters() const {
  std::vector<std::pair<std::string, Tensor>> named;
  std::unordered_set<const void*> seen;
  for_each_tensor([&](const std::string& name, const Tensor& parameter, bool is_parameter) {
    if (is_parameter && seen.insert(parameter.impl()).second) named.emplace_back(name, parameter);
  });
  return named;
}

std::vector<Tensor> Module::parameters() const {
  std::vector<Tensor> tensors;
  for (auto& [name, parameter] : named_parameters()) tensors.push_back(std::move(parameter));
  return tensors;
}

StateDict Module::state_dict() const {
  StateDict state;
  for_each_tensor([&](const std::string& name, const Tensor& tensor, bool) { state[name] = tensor.detach(); });
  return state;
}

// `members` is const so that one override serves readers and writers. The writers below are not const themselves, and
// so may cast that away.

void Module::load_state_dict(const StateDict& state, const LoadOptions& options) {
  check_state_fits(state, state_dict(), "load_state_dict");
  const NoGrad no_grad;
  std::unordered_map<const void*, Tensor> successors;
  for_each_tensor([&](const std::string& name, const Tensor& tensor, bool) {
    if (successors.contains(tensor.impl())) return;
    const Tensor& value = state.at(name);
    successors[tensor.impl()] =
        options.assign ? value.detach().requires_grad_(tensor.requires_grad()) : tensor.copy_(value);
  });
  for_each_tensor([&](const std::string&, const Tensor& tensor, bool) {
    const_cast<Tensor&>(tensor) = successors.at(tensor.impl());
  });
}

void Module::train(bool training) {
  training_ = training;
  walk(
      members(), "", [](const std::string&, const Tensor&, bool) {},
      [&](const Module& child) { const_cast<Module&>(child).training_ = training; });
}

}  // namespace pullback::nn
