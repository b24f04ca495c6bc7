#include "pullback/nn/module.h"

#include <unordered_map>
#include <unordered_set>

#include "pullback/core/thread_state.h"

namespace pullback::nn {

void Module::walk(const Members& members, const std::string& prefix, TensorVisitor on_tensor, ChildVisitor on_child) {
  for (const Member& member : members) {
    const std::string name = prefix + member.name_;
    if (const auto* state = std::get_if<Member::State>(&member.part_)) {
      if (state->tensor->defined()) on_tensor(name, *state->tensor, state->is_parameter);
    } else if (const auto* child = std::get_if<const Module*>(&member.part_)) {
      on_child(**child);
      walk((*child)->members(), name + '.', on_tensor, on_child);
    } else {
      walk(std::get<Members>(member.part_), name + '.', on_tensor, on_child);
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
  for_each_tensor([&](const std::string& name, const Tensor& tensor, bool) {
    check<ValueError>(
        state.emplace(name, tensor.detach()).second, "state_dict: two members of the module are named '{}'", name);
  });
  return state;
}

// `members` is const so that one override serves readers and writers. The writers below are not const themselves, and
// so may cast that away.

void Module::replace_tensors(FunctionRef<Tensor(const std::string&, const Tensor&)> successor_of) {
  const NoGrad no_grad;
  std::unordered_map<const void*, Tensor> successors;
  std::vector<std::pair<Tensor*, Tensor>> replacements;
  for_each_tensor([&](const std::string& name, const Tensor& tensor, bool) {
    Tensor& successor = successors[tensor.impl()];
    if (!successor.defined()) successor = successor_of(name, tensor);
    if (!successor.is_same(tensor)) replacements.emplace_back(const_cast<Tensor*>(&tensor), successor);
  });
  for (auto& [member, successor] : replacements) *member = std::move(successor);
}

void Module::load_state_dict(const StateDict& state, const LoadOptions& options) {
  check_state_fits(state, state_dict(), "load_state_dict");
  replace_tensors([&](const std::string& name, const Tensor& tensor) -> Tensor {
    const Tensor& value = state.at(name);
    return options.assign ? value.detach().requires_grad_(tensor.requires_grad()) : tensor.copy_(value);
  });
}

void Module::to(DType dtype) {
  check<TypeError>(is_inexact(dtype), "Module::to: expected a floating point or complex dtype, got {}", dtype);
  replace_tensors([&](const std::string&, const Tensor& tensor) {
    const DType wanted = tensor.is_complex() ? complex_dtype(real_dtype(dtype)) : dtype;
    if (!tensor.is_inexact() || tensor.dtype() == wanted) return tensor;
    Tensor converted = tensor.detach().to(wanted).requires_grad_(tensor.requires_grad());
    if (tensor.grad().defined()) converted.set_grad(tensor.grad().to(wanted));
    return converted;
  });
}

void Module::zero_grad() const {
  for (const Tensor& parameter : parameters()) parameter.set_grad({});
}

void Module::train(bool training) {
  training_ = training;
  walk(
      members(), "", [](const std::string&, const Tensor&, bool) {},
      [&](const Module& child) { const_cast<Module&>(child).training_ = training; });
}

}  // namespace pullback::nn
