// Scales vectors to a given length: `normalize` and weight normalisation.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

/// Divides by the `order`-norm over `axes`, or by `eps` if that is larger.
Tensor normalize(const Tensor& input, double order = 2, IntList axes = {1}, double eps = 1e-12);

/// `direction`, scaled so that its slices along `axis` have the norms in `magnitude`. -1 means the whole tensor.
Tensor weight_norm(const Tensor& direction, const Tensor& magnitude, int64_t axis = 0);
/// The norm of each slice along `axis`, shaped to broadcast. -1 means the whole tensor.
Tensor norm_except_dim(const Tensor& input, double order = 2, int64_t axis = 0);

}  // namespace pullback
