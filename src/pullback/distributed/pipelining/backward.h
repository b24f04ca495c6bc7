// The backward pass of one stage, whole or split.
#pragma once

#include "pullback/autograd/engine/split_backward.h"

namespace pullback::pipelining {

/// Where a stage's backward pass starts. It keeps the outputs' history, but not their elements.
class StageOutputs {
 public:
  explicit StageOutputs(TensorList outputs);

  // `grads` has a gradient for each output, undefined where none flows. For a loss it may be empty. Both functions
  // return a gradient for each input, undefined if it has none.

  /// Also adds to the `grad` of every weight.
  Tensors backward(TensorList grads, TensorList inputs, bool retain_graph = false) const;
  autograd::InputHalf backward_input(TensorList grads, TensorList inputs) const;

 private:
  std::pair<std::vector<autograd::Edge>, Tensors> roots_and_seeds(TensorList grads) const;

  std::vector<autograd::Edge> edges_;
  Tensors own_seeds_;  ///< The default seed of each output, which for a DTensor loss must be a DTensor.
};

}  // namespace pullback::pipelining
