// Small steps that the composites of many families share.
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

/// The dtype of a sum or product: the one that is wanted, or else int64 for integers. It refuses a uint64 too large for
/// that.
DType accumulator_dtype(const Tensor& input, std::optional<DType> wanted);

/// Integers become the default floating dtype.
Tensor as_floating(const Tensor& input);
/// Both in the floating dtype in which they meet. Numbers become ordinary tensors.
TensorPair as_floating(const Tensor& a, const Tensor& b);

/// The first `kept` sizes of `tensor`, and then `rest`.
Shape leading_sizes_and(const Tensor& tensor, int64_t kept, ShapeRef rest);

/// 0, 1, ... on the device of `model`.
Tensor positions_for(const Tensor& model, SymInt count);

/// 0, 1, ... along an axis of `model`, shaped to broadcast against it.
Tensor axis_positions(const Tensor& model, int64_t axis);
/// A vector, shaped to lie along an axis of a tensor of `rank` axes.
Tensor laid_along(const Tensor& vector, int64_t axis, int64_t rank);
/// All but `front` elements at the start of an axis and `back` at its end; nothing if it is shorter than that.
Tensor trimmed(const Tensor& input, int64_t axis, SymInt front, SymInt back);

/// `source` with at least one axis, once it is known to hold a slice of `input` along `axis` for each position.
Tensor checked_slices(std::string_view op, const Tensor& input, int64_t axis, const Tensor& positions,
                      const Tensor& source);

/// The int64 count, or the float64 sum of `weights`, of each of `count` positions in a vector of them. -1 is the last.
Tensor totals_by_position(const Tensor& positions, const Tensor& weights, SymInt count);

/// input - target, where either may be bool.
Tensor prediction_errors(const Tensor& input, const Tensor& target);

/// `reduction` is "mean", "sum" or "none".
Tensor reduced_loss(const Tensor& losses, std::string_view reduction);

/// The elements of `value` with the derivatives of `surrogate`, which has the same shape and dtype.
Tensor with_derivatives_of(const Tensor& value, const Tensor& surrogate);
/// `value`, recorded as a function of `input` whose derivative is zero. `input` broadcasts to it.
Tensor with_zero_gradient(const Tensor& value, const Tensor& input);

}  // namespace pullback::detail
