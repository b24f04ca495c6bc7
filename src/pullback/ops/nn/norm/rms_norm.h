// Root-mean-square normalisation.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

/// Divides by the root mean square over the trailing axes. `eps` defaults to that of float32, or of float64.
Tensor rms_norm(const Tensor& input, ShapeRef normalized_shape, const Tensor& weight = {},
                std::optional<double> eps = {});

}  // namespace pullback
