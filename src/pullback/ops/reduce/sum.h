// Sums, products, `logsumexp`, `all` and `any`. Each reduces `axes`, or every axis if the list is empty.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

/// Integers are summed as int64 unless `dtype` says otherwise.
Tensor sum(const Tensor& input, IntList axes = {}, bool keepdim = false, std::optional<DType> dtype = {});
/// The sum of the elements that are not NaN.
Tensor nansum(const Tensor& input, IntList axes = {}, bool keepdim = false, std::optional<DType> dtype = {});
Tensor prod(const Tensor& input, IntList axes = {}, bool keepdim = false, std::optional<DType> dtype = {});
/// Undoes a broadcast from `shape`.
Tensor sum_to_size(const Tensor& input, ShapeRef shape);
/// In one pass, without the squares ever being stored.
Tensor sum_of_squares(const Tensor& input, IntList axes = {}, bool keepdim = false, std::optional<DType> dtype = {});
Tensor all(const Tensor& input, IntList axes = {}, bool keepdim = false);
Tensor any(const Tensor& input, IntList axes = {}, bool keepdim = false);
Tensor logsumexp(const Tensor& input, IntList axes = {}, bool keepdim = false);

Tensor count_nonzero(const Tensor& input, IntList axes = {});

}  // namespace pullback
