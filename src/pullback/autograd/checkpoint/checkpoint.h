// Activation checkpointing.
//
// The first run of a checkpointed function saves nothing for backward. When the backward pass needs a saved tensor, the
// function runs again. That is right only if the second run computes what the first did, so a `Journal` restores the
// random state and the tensors that the first run wrote, and an `OperandLog` raises an error if the second run finds
// other operands.
#pragma once

#include <functional>

#include "pullback/core/tensor.h"

namespace pullback::autograd {

/// The second run of a checkpointed function saved other tensors than the first.
struct CheckpointError : Error {
  using Error::Error;
};

struct CheckpointOptions {
  bool replay_random = true;     ///< The second run draws the same numbers, from any generator.
  bool compare_metadata = true;  ///< Each recomputed tensor must have the shape and dtype that it first had.
};

/// Returns `function(inputs)` with its usual graph, but saves only the inputs: a backward pass that needs anything else
/// runs the function again, once. The function must save the same tensors every time, and a write to any tensor that
/// it has only read makes that pass throw. Tensors that it updates are updated once. Inside a transform nothing is
/// dropped, because the transform has ended when backward runs.
Tensors checkpoint(std::function<Tensors(TensorList)> function, TensorList inputs, CheckpointOptions options = {});

}  // namespace pullback::autograd
