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

/// The integral of `y` over the points `x`, or else over steps of `dx`, which is 1 by default.
Tensor trapezoid(const Tensor& y, const Tensor& x = {}, std::optional<double> dx = {}, int64_t axis = -1);
Tensor cumulative_trapezoid(const Tensor& y, const Tensor& x = {}, std::optional<double> dx = {}, int64_t axis = -1);
/// Estimates the derivative along each of `axes`. Each has a step, or coordinates, in `spacing`.
Tensors gradient(const Tensor& input, TensorList spacing, IntList axes, int64_t edge_order = 1);

}  // namespace pullback
