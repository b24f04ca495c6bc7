// What the losses share.
#pragma once

#include <string_view>

#include "pullback/core/tensor.h"

namespace pullback::detail {

/// input - target, where either may be bool.
Tensor prediction_errors(const Tensor& input, const Tensor& target);

/// `reduction` is "mean", "sum" or "none".
Tensor reduced_loss(const Tensor& losses, std::string_view reduction);

}  // namespace pullback::detail
