// The optimizers whose rule is one function call for each weight.
#pragma once

#include "pullback/ops/optim/adagrad.h"
#include "pullback/ops/optim/sgd.h"
#include "pullback/optim/optimizer.h"

namespace pullback::optim {

template <class Options, void (*rule)(const Tensor&, const Tensor&, TensorList, const Options&)>
class PerWeightOptimizer : public GroupedOptimizer<Options> {
 public:
  void step() override {
    for (auto& [parameter, group, state] : this->entries_) {
      const Tensor grad = parameter.grad();
      if (!grad.defined()) continue;
      if (state.empty()) state = this->zero_state(parameter);
      rule(parameter, grad, state, this->options_[group]);
    }
  }

 protected:
  PerWeightOptimizer(std::vector<Optimizer::Slot> slots, TensorList parameters, const Options& options)
      : GroupedOptimizer<Options>(std::move(slots)) {
    this->add_group(parameters, options);
  }
};

/// The first `options` decide whether a velocity and a mean are kept, so later ones cannot turn those on or off.
class Rmsprop : public PerWeightOptimizer<RmspropOptions, rmsprop_update> {
 public:
  explicit Rmsprop(TensorList parameters, const RmspropOptions& options = {})
      : PerWeightOptimizer(slots_for(options), parameters, options), first_(options) {}

  void step() override {
    for (const RmspropOptions& options : options_) {
      check<ValueError>((options.momentum > 0) == (first_.momentum > 0) && options.centered == first_.centered,
                        "Rmsprop: momentum and centering cannot be turned on or off; make another optimizer");
    }
    PerWeightOptimizer::step();
  }

 private:
  static std::vector<Slot> slots_for(const RmspropOptions& options) {
    std::vector<Slot> slots = {{"step", true}, {"square_avg"}};
    if (options.momentum > 0) slots.push_back({"momentum_buffer"});
    if (options.centered) slots.push_back({"grad_avg"});
    return slots;
  }

  RmspropOptions first_;
};

class Adadelta : public PerWeightOptimizer<AdadeltaOptions, adadelta_update> {
 public:
  explicit Adadelta(TensorList parameters, const AdadeltaOptions& options = {})
      : PerWeightOptimizer({{"step", true}, {"square_avg"}, {"acc_delta"}}, parameters, options) {}
};

/// For matrices only.
class Muon : public PerWeightOptimizer<MuonOptions, muon_update> {
 public:
  explicit Muon(TensorList parameters, const MuonOptions& options = {})
      : PerWeightOptimizer({Slot{"momentum_buffer"}}, parameters, options) {}
};

}  // namespace pullback::optim
