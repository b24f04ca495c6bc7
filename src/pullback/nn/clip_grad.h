// Limiting the size of gradients.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback::nn {

/// Scales the gradients of the `parameters` that have one, so that their joint norm is at most `max_norm`. Returns the
/// norm that they had.
Tensor clip_grad_norm_(TensorList parameters, double max_norm, double order = 2);

/// `clip_grad_norm_` for the gradients themselves.
Tensor clip_grads_(TensorList grads, double max_norm, double order = 2);

/// The second half of clipping, for a caller that has found the joint norm itself, perhaps over several ranks: scales
/// the gradients by `max_norm / total_norm` if that is below 1.
void scale_grads_to_norm_(TensorList grads, double max_norm, const Tensor& total_norm);

}  // namespace pullback::nn
