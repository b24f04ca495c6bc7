// `cov` and `corrcoef`.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

/// Each row is a variable, and each column an observation with a frequency and an importance.
Tensor cov(const Tensor& input, int64_t correction = 1, const Tensor& frequencies = {}, const Tensor& importances = {});
Tensor corrcoef(const Tensor& input);

}  // namespace pullback
