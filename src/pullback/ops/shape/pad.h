// Pads the last axes with a constant, or with elements of the tensor itself.
#pragma once

#include <string_view>

#include "pullback/core/tensor.h"

namespace pullback {

/// `widths` holds (before, after) pairs from the last axis backwards. A negative width crops.
Tensor constant_pad(const Tensor& input, ShapeRef widths, Scalar value = 0);

/// `widths` holds (before, after) pairs from the last axis backwards, and a negative width crops. `mode` is "constant",
/// "reflect", "replicate" or "circular".
Tensor pad(const Tensor& input, ShapeRef widths, std::string_view mode = "constant", std::optional<Scalar> value = {});

}  // namespace pullback
