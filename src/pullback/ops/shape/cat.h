// Joins tensors into one: `cat`, `stack`, and NumPy's `vstack` and its kin.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

Tensor cat(TensorList tensors, int64_t axis = 0);
Tensor stack(TensorList tensors, int64_t axis = 0);

Tensor vstack(TensorList tensors);
Tensor hstack(TensorList tensors);
Tensor dstack(TensorList tensors);
Tensor column_stack(TensorList tensors);
Tensor atleast_1d(const Tensor& input);
Tensor atleast_2d(const Tensor& input);
Tensor atleast_3d(const Tensor& input);

}  // namespace pullback
