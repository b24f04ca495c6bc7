// Layer normalisation.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

/// Normalises over the trailing axes, which must have `normalized_shape`. `weight` and `bias` may be undefined.
Tensor layer_norm(const Tensor& input, ShapeRef normalized_shape, const Tensor& weight = {}, const Tensor& bias = {},
                  double eps = 1e-5);

}  // namespace pullback
