// Limiting the size of gradients.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback::nn {

/// Scales the gradients of the `parameters` that have one, so that their joint norm is at most `max_norm`. Returns the
/// norm that they had.
Tensor clip_grad_norm_(TensorList parameters, double max_norm, double order = 2);

}  // namespace pullback::nn
