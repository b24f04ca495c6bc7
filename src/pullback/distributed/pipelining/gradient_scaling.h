// Scales what one step adds to each gradient.
#pragma once

#include <map>

#include "pullback/autograd/engine/engine.h"

namespace pullback::pipelining::detail {

/// The first time that a backward pass reaches a leaf, this sets the leaf's `grad` aside. `finish` then scales only
/// what the step has added. Scaling the result, and not the seeds, also scales a gradient that a custom backward
/// injects.
class GradientScaling final : autograd::detail::AccumulationObserver {
 public:
  /// The gradients of `weights` are set aside at once, for code that adds to their `grad` without autograd.
  GradientScaling(double factor, TensorList weights);

  /// Runs a stage's backward pass. The gradients of its `inputs` go on to the stage before, and are left alone.
  void run_pass(TensorList inputs, FunctionRef<void()> pass);
  /// Scales what has been added, and adds what was set aside.
  void finish();

 private:
  /// Holds the leaf's `GradSlot`, and so does not keep the leaf alive.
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
  /// Keyed by the sequence number of the leaf's accumulator. Adding DTensors may communicate, so all ranks need the
  /// same order.
  std::map<uint64_t, Entry> entries_;
};

}  // namespace pullback::pipelining::detail
