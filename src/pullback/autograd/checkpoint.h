// Activation checkpointing.
#pragma once

#include <functional>

#include "pullback/core/tensor.h"

namespace pullback::autograd {

/// Returns `function(inputs)` with its usual graph, but saves only the inputs: a backward pass that needs anything else
/// runs the function again, once, and with the same random numbers if `replay_random`. The function must save the same
/// tensors every time. Inside a transform nothing is dropped, because the transform has ended when backward runs.
Tensors checkpoint(std::function<Tensors(TensorList)> function, TensorList inputs, bool replay_random = true);

}  // namespace pullback::autograd
