// Running sums, products and extremes along an axis, differences between neighbours, and the trapezoid rule.
#pragma once

#include "pullback/core/tensor.h"
#include "pullback/ops/support/values_and_indices.h"

namespace pullback {

Tensor cumsum(const Tensor& input, int64_t axis, std::optional<DType> dtype = {});

/// Integers are multiplied as int64 unless `dtype` says otherwise.
Tensor cumprod(const Tensor& input, int64_t axis, std::optional<DType> dtype = {});
/// NaN wins, and among equals the last.
ValuesAndIndices cummax(const Tensor& input, int64_t axis);
ValuesAndIndices cummin(const Tensor& input, int64_t axis);
Tensor logcumsumexp(const Tensor& input, int64_t axis);

/// Each element less the one before it, `order` times over. `before` and `after`, if defined, are joined on first.
Tensor diff(const Tensor& input, int64_t order = 1, int64_t axis = -1, const Tensor& before = {},
            const Tensor& after = {});

}  // namespace pullback
