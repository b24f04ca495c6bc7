// Reductions over `axes`, or over every axis if the list is empty.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

/// Integers are summed as int64 unless `dtype` says otherwise.
Tensor sum(const Tensor& input, IntList axes = {}, bool keepdim = false, std::optional<DType> dtype = {});
Tensor prod(const Tensor& input, IntList axes = {}, bool keepdim = false, std::optional<DType> dtype = {});
/// Undoes a broadcast from `shape`.
Tensor sum_to_size(const Tensor& input, ShapeRef shape);
/// In one pass, without the squares ever being stored.
Tensor sum_of_squares(const Tensor& input, IntList axes = {}, bool keepdim = false, std::optional<DType> dtype = {});

/// Ties share the gradient equally.
Tensor amax(const Tensor& input, IntList axes = {}, bool keepdim = false);
Tensor amin(const Tensor& input, IntList axes = {}, bool keepdim = false);
Tensor all(const Tensor& input, IntList axes = {}, bool keepdim = false);
Tensor any(const Tensor& input, IntList axes = {}, bool keepdim = false);

Tensor cumsum(const Tensor& input, int64_t axis, std::optional<DType> dtype = {});

namespace detail {

/// The axes that a reduction's argument names, wrapped and sorted.
Ints reduced_axes(const Tensor& input, IntList axes, std::string_view op);

}  // namespace detail
}  // namespace pullback
