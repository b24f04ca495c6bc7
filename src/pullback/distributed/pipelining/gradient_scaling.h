// Scales what one step adds to each gradient.
#pragma once

#include <map>

#include "pullback/autograd/engine/engine.h"

namespace pullback::pipelining::detail {

/// While it lives, each leaf that a backward pass reaches sets aside what its `grad` held. The passes so run from
/// unscaled seeds, and a gradient that a custom backward injects is scaled like any other.
class GradientScaling final : autograd::detail::AccumulationObserver {
 public:
  /// `weights` are set aside at once, which also serves code that adds to their `grad` by itself.
  GradientScaling(double factor, TensorList weights);

  /// Runs a stage's backward pass. The gradients of its `inputs` go on to the stage before, and are left alone.
  void run_pass(TensorList inputs, FunctionRef<void()> pass);
  /// Scales what has been added, and adds what was set aside.
  void finish();

 private:
  /// It keeps no leaf alive.
  struct Entry {
    Ref<pullback::detail::GradSlot> slot;
    Tensor earlier;
  };

  void before_accumulation(const Tensor& leaf, const autograd::Node& accumulator,
                           const autograd::BackwardPass& pass) override;
  void set_aside(const Tensor& leaf);

  double factor_;
  uint64_t first_sequence_ = autograd::Node::next_sequence();
  const autograd::BackwardPass* pass_around_step_ = autograd::BackwardPass::current();
  TensorList inputs_;
  /// By the age of the leaf's accumulator. Adding DTensors may communicate, so all ranks need the same order.
  std::map<uint64_t, Entry> entries_;
};

}  // namespace pullback::pipelining::detail
