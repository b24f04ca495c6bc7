// Joins tensors into one: `cat`, `stack`, and NumPy's `vstack` and its kin.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

Tensor cat(TensorList tensors, int64_t axis = 0);
Tensor stack(TensorList tensors, int64_t axis = 0);

}  // namespace pullback
