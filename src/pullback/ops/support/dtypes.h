// Checks and conversions of dtypes that ops of many families share.
#pragma once

#include <limits>
#include <string_view>
#include <utility>

#include "pullback/core/tensor.h"

namespace pullback::detail {

using TensorPair = std::pair<Tensor, Tensor>;

inline constexpr double kInf = std::numeric_limits<double>::infinity();
inline constexpr double kNotANumber = std::numeric_limits<double>::quiet_NaN();

/// For ops that PyTorch does not define on integers.
inline void check_floating(std::string_view op, DType dtype) {
  check<NotImplementedError>(is_floating(dtype), "{}: not implemented for {}; convert to a floating dtype", op, dtype);
}

/// Whether ops that want positions as int32 or int64 take them in `dtype`. Tokens are often kept as uint16 or uint32.
constexpr bool is_index_dtype(DType dtype) {
  return dtype == DType::int64 || dtype == DType::int32 || dtype == DType::uint16 || dtype == DType::uint32;
}

/// Calls `function` on `input` in float32 or float64, so that halves are rounded once. It refuses integers.
template <class Function>
Tensor in_full_precision(std::string_view op, const Tensor& input, const Function& function) {
  check_floating(op, input.dtype());
  return function(input.to(compute_dtype(input.dtype()))).to(input.dtype());
}

/// Refuses a number that would overflow `dtype`.
void check_fits(Scalar value, DType dtype);

/// Integers become the default floating dtype.
inline Tensor as_floating(const Tensor& input) { return input.is_inexact() ? input : input.to(default_dtype()); }

}  // namespace pullback::detail
