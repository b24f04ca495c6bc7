#include "pullback/optim/optimizer.h"

#include <algorithm>
#include <unordered_set>

#include "pullback/ops/creation/full.h"

namespace pullback::optim {
namespace {

std::string state_key(size_t parameter, std::string_view slot) { return fmt::format("{}.{}", parameter, slot); }

/// Throws for an unsharded parameter of a `ShardedUnit`. Its gradient goes to its shard, so an optimizer would never
/// update it.
void refuse_unsharded_parameter(const Tensor& parameter) {
  check<ValueError>(!parameter.impl()->storage->is_evicted(),
                    "optimizer: a ShardedUnit has taken over a parameter of shape {}; optimize its shards() instead",
                    parameter.shape());
}

}  // namespace

void Optimizer::add_entries(TensorList parameters, size_t group) {
  std::unordered_set<const void*> seen;
  for (const Entry& entry : entries_) seen.insert(entry.parameter.impl());
  for (const Tensor& parameter : parameters) {
    check<ValueError>(parameter.defined() && parameter.is_leaf(), "optimizer: only leaf tensors can be optimized");
    refuse_unsharded_parameter(parameter);
    check<ValueError>(
        seen.insert(parameter.impl()).second, "optimizer: a parameter of shape {} was given twice", parameter.shape());
  }
  for (const Tensor& parameter : parameters) entries_.push_back({.parameter = parameter, .group = group});
}

std::vector<Tensor> Optimizer::zero_state(const Tensor& parameter) const {
  std::vector<Tensor> state;
  state.reserve(slots_.size());
  // The state is at least float32, because a running average in a half dtype would stop changing.
  const DType wide = promote_types(parameter.dtype(), DType::float32);
  for (const Slot& slot : slots_) {
    state.push_back(slot.is_counter ? zeros({}, {.dtype = DType::float32}) : zeros_like(parameter, {.dtype = wide}));
  }
  return state;
}

void Optimizer::zero_grad() {
  for (const Entry& entry : entries_) {
    refuse_unsharded_parameter(entry.parameter);
    entry.parameter.set_grad({});
  }
}

StateDict Optimizer::state_dict() const {
  StateDict state;
  for (size_t i = 0; i < entries_.size(); ++i) {
    for (size_t slot = 0; slot < entries_[i].state.size(); ++slot) {
      state[state_key(i, slots_[slot].name)] = entries_[i].state[slot];
    }
  }
  return state;
}

StateDict Optimizer::blank_state_dict() const {
  StateDict state;
  for (size_t i = 0; i < entries_.size(); ++i) {
    const std::vector<Tensor> zeros = zero_state(entries_[i].parameter);
    for (size_t slot = 0; slot < slots_.size(); ++slot) state[state_key(i, slots_[slot].name)] = zeros[slot];
  }
  return state;
}

void Optimizer::load_state_dict(const StateDict& state) {
  std::vector<std::vector<Tensor>> loaded(entries_.size());
  StateDict targets;
  for (size_t i = 0; i < entries_.size(); ++i) {
    if (std::ranges::none_of(slots_, [&](const Slot& slot) { return state.contains(state_key(i, slot.name)); }))
      continue;
    loaded[i] = zero_state(entries_[i].parameter);
    for (size_t slot = 0; slot < slots_.size(); ++slot) targets[state_key(i, slots_[slot].name)] = loaded[i][slot];
  }
  check_state_fits(state, targets, "load_state_dict");
  for (const auto& [name, target] : targets) target.copy_(state.at(name).detach());
  for (size_t i = 0; i < entries_.size(); ++i) entries_[i].state = std::move(loaded[i]);
}

}  // namespace pullback::optim
