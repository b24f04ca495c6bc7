// Functions with derivative rules of their own, written in C++.
#pragma once

#include <any>
#include <functional>

#include "pullback/autograd/function/function.h"

namespace pullback::autograd {

/// Carries values from a custom function's `forward` to its derivative rules.
class Context {
 public:
  /// Keeps tensors for both rules, which get them from `saved`. Under `vmap`, save only inputs and outputs.
  void save(TensorList tensors) { saved_ = Tensors(tensors.begin(), tensors.end()); }
  const Tensor& saved(size_t index) const {
    check<IndexError>(index < saved_.size(), "saved({}): forward saved {} tensors", index, saved_.size());
    return saved_[index];
  }

  /// Declares that `forward` wrote to an input, which it must also return.
  void mark_dirty(const Tensor& input) { dirty_.push_back(input); }
  void mark_non_differentiable(const Tensor& output) { non_differentiable_.push_back(output); }

  /// In `backward`, whether this pass needs the gradient of an input.
  bool needs_input_grad(size_t input) const {
    has_read_wanted_ = true;
    return input < wanted_.size() && wanted_[input];
  }

  /// Anything else that the rules need.
  std::any data;

 private:
  friend class CustomFunction;

  Tensors saved_;
  Tensors dirty_;
  Tensors non_differentiable_;
  EdgeMask wanted_;
  mutable bool has_read_wanted_ = false;
};

/// ```
/// const CustomFunction cube("Cube",
///     [](Context& ctx, TensorList x) { ctx.save(x); return Tensors{pow(x[0], 3)}; },
///     [](Context& ctx, TensorList g) { return Tensors{3 * square(ctx.saved(0)) * g[0]}; });
/// Tensor y = cube(x)[0];
/// ```
class CustomFunction {
 public:
  /// Maps inputs to outputs, the outputs' gradients to the inputs', or the inputs' tangents to the outputs'.
  using Rule = std::function<Tensors(Context&, TensorList)>;

  /// `forward` is not recorded. `jvp` is needed only in forward mode.
  CustomFunction(std::string name, Rule forward, Rule backward, Rule jvp = nullptr);

  /// From a struct with static `forward` and `backward`, and perhaps `jvp`.
  template <class Definition>
  static CustomFunction of(std::string name) {
    if constexpr (requires { &Definition::jvp; }) {
      return {std::move(name), Definition::forward, Definition::backward, Definition::jvp};
    } else {
      return {std::move(name), Definition::forward, Definition::backward};
    }
  }

  Tensors operator()(TensorList inputs) const;

 private:
  struct Rules;
  class Derivatives;
  class Application;

  std::shared_ptr<const Rules> rules_;
};

}  // namespace pullback::autograd
