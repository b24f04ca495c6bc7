// What optimizers share: groups of parameters, and state that can be saved.
//
// `optim/` holds optimizers for C++ programs. An optimizer owns the state of each parameter and calls an update rule of
// `ops/optim/`. Python's optimizers call the same rules, so each formula exists once.
#pragma once

#include <cmath>
#include <cstddef>
#include <string_view>
#include <utility>
#include <vector>

#include "pullback/core/state_dict.h"

namespace pullback::optim {

class Optimizer {
 public:
  virtual ~Optimizer() = default;

  /// Updates the parameters that have a gradient.
  virtual void step() = 0;
  /// Sets the learning rate of every group.
  virtual void set_lr(double lr) = 0;

  /// Drops the gradients, so that the next backward pass writes them instead of adding to zeros.
  void zero_grad();

  /// The state itself, not a copy, under names such as "3.exp_avg", where 3 counts parameters through all the groups.
  /// A parameter that was never updated has none. The options are not included.
  StateDict state_dict() const;
  /// Takes a copy of `state`, or throws and changes nothing.
  void load_state_dict(const StateDict& state);
  /// Zeros under every name that `state_dict` can have, each sharded as its parameter is.
  virtual StateDict blank_state_dict() const;

 protected:
  /// One kind of tensor that is kept for each parameter.
  struct Slot {
    std::string_view name;
    bool is_counter = false;  ///< The slot is a single float32, and not a tensor shaped like the parameter.
  };

  /// A parameter, with a tensor for each slot once it has been updated.
  struct Entry {
    Tensor parameter;
    size_t group;
    std::vector<Tensor> state;
  };

  explicit Optimizer(std::vector<Slot> slots) : slots_(std::move(slots)) {}
  Optimizer(Optimizer&&) = default;
  Optimizer& operator=(Optimizer&&) = default;

  /// Refuses a tensor that is not a leaf or is already present.
  void add_entries(TensorList parameters, size_t group);
  std::vector<Tensor> zero_state(const Tensor& parameter) const;

  std::vector<Entry> entries_;

 private:
  std::vector<Slot> slots_;
};

/// An optimizer whose parameters come in groups, each with its own `Options`.
template <class Options>
class GroupedOptimizer : public Optimizer {
 public:
  void add_group(TensorList parameters, const Options& options) {
    check_options(options);
    add_entries(parameters, options_.size());
    options_.push_back(options);
  }

  /// May be changed between steps.
  Options& options(size_t group = 0) {
    check<IndexError>(group < options_.size(), "optimizer: there is no group {} among {}", group, options_.size());
    return options_[group];
  }

  void set_lr(double lr) override {
    for (Options& options : options_) options.lr = lr;
  }

 protected:
  using Optimizer::Optimizer;

  std::vector<Options> options_;

 private:
  static void check_options(const Options& options) {
    const auto check_below = [](std::string_view name, double value, double limit) {
      check<ValueError>(
          value >= 0 && value < limit, "optimizer: {} is {}, but must lie in [0, {})", name, value, limit);
    };
    check_below("lr", options.lr, INFINITY);
    if constexpr (requires { options.weight_decay; }) check_below("weight_decay", options.weight_decay, INFINITY);
    if constexpr (requires { options.momentum; }) check_below("momentum", options.momentum, INFINITY);
    if constexpr (requires { options.eps; }) check_below("eps", options.eps, INFINITY);
    if constexpr (requires { options.beta1; }) check_below("beta1", options.beta1, 1);
    if constexpr (requires { options.beta2; }) check_below("beta2", options.beta2, 1);
  }
};

}  // namespace pullback::optim
