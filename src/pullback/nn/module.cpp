#include "pullback/nn/module.h"

#include <unordered_map>
#include <unordered_set>

#include "pullback/core/thread_state.h"

namespace pullback::nn {

void Module::walk(const Members& members, const std::string& prefix, ParameterVisitor on_parameter,
                  ChildVisitor on_child) {
  for (const auto& [name, part] : members) {
    if (const auto* parameter = std::get_if<const Tensor*>(&part)) {
      if ((*parameter)->defined()) on_parameter(prefix + name, **parameter);
    } else if (const auto* child = std::get_if<const Module*>(&part)) {
      on_child(**child);
      walk((*child)->members(), prefix + name + '.', on_parameter, on_child);
    } else {
      walk(std::get<Members>(part), prefix + name + '.', on_parameter, on_child);
    }
  }
}

void Module::for_each_parameter(ParameterVisitor visit) const {
  walk(members(), "", visit, [](const Module&) {});
}

std::vector<std::pair<std::string, Tensor>> Module::named_parameters() const {
  std::vector<std::pair<std::string, Tensor>> named;
  std::unordered_set<const void*> seen;
  for_each_parameter([&](const std::string& name, const Tensor& parameter) {
    if (seen.insert(parameter.impl()).second) named.emplace_back(name, parameter);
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
  for_each_parameter([&](const std::string& name, const Tensor& parameter) { state[name] = parameter.detach(); });
  return state;
}

// `members` is const so that one override serves readers and writers. The writers below are not const themselves, and
// so may cast that away.

void Module::load_state_dict(const StateDict& state, const LoadOptions& options) {
  check_state_fits(state, state_dict(), "load_state_dict");
  const NoGrad no_grad;
  const auto named = named_parameters();
  if (!options.assign) {
    for (const auto& [name, parameter] : named) parameter.copy_(state.at(name));
    return;
  }
  std::unordered_map<const void*, Tensor> successors;
  for (const auto& [name, parameter] : named) {
    successors[parameter.impl()] = state.at(name).detach().requires_grad_(parameter.requires_grad());
  }
  for_each_parameter([&](const std::string&, const Tensor& parameter) {
    const_cast<Tensor&>(parameter) = successors.at(parameter.impl());
  });
}

void Module::train(bool training) {
  training_ = training;
  walk(
      members(), "", [](const std::string&, const Tensor&) {},
      [&](const Module& child) { const_cast<Module&>(child).training_ = training; });
}

}  // namespace pullback::nn
