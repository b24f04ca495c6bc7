// Clips gradients by their joint norm.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

/// The norm of all the tensors' elements together.
Tensor joint_norm(TensorList tensors, double order = 2);

/// Scales the gradients by `max_norm / total_norm` if that is below 1. It serves a caller that has found their joint
/// norm itself, perhaps over several ranks.
void scale_to_norm_(TensorList grads, double max_norm, const Tensor& total_norm);

/// Scales the gradients so that their joint norm is at most `max_norm`, and returns the norm that they had.
Tensor clip_by_norm_(TensorList grads, double max_norm, double order = 2);

}  // namespace pullback
