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

/// Integers become the default floating dtype.
Tensor as_floating(const Tensor& input);
/// Both in the floating dtype in which they meet. Numbers become ordinary tensors.
TensorPair as_floating(const Tensor& a, const Tensor& b);

/// 0, 1, ... along an axis of `model`, shaped to broadcast against it.
Tensor axis_positions(const Tensor& model, int64_t axis);
/// A vector, shaped to lie along an axis of a tensor of `rank` axes.
Tensor laid_along(const Tensor& vector, int64_t axis, int64_t rank);
/// All but `front` elements at the start of an axis and `back` at its end; nothing if it is shorter than that.
Tensor trimmed(const Tensor& input, int64_t axis, SymInt front, SymInt back);

/// Throws unless every condition holds. It reads no value on the host, so it also works under `vmap` and `compile`.
void require_all(const Tensor& conditions, std::string_view message);

/// The elements of `value` with the derivatives of `surrogate`, which has the same shape and dtype.
Tensor with_derivatives_of(const Tensor& value, const Tensor& surrogate);
/// `value`, recorded as a function of `input` whose derivative is zero. `input` broadcasts to it.
Tensor with_zero_gradient(const Tensor& value, const Tensor& input);

}  // namespace pullback::detail
