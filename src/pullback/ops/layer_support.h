// What the composite layers and losses share.
#pragma once

#include <string_view>

#include "pullback/base/function_ref.h"
#include "pullback/core/tensor.h"

namespace pullback::detail {

/// Calls `function` on `input` in float32 or float64, so that halves are rounded once. It refuses integers.
template <class Function>
Tensor in_full_precision(std::string_view op, const Tensor& input, const Function& function) {
  check<NotImplementedError>(input.is_floating_point(), "{}: not implemented for {}", op, input.dtype());
  return function(input.to(compute_dtype(input.dtype()))).to(input.dtype());
}

/// The same for averages, which also take int64 and then round towards zero.
Tensor averaged_in_floats(std::string_view op, const Tensor& input, FunctionRef<Tensor(const Tensor&)> average);

/// `reduction` is "mean", "sum" or "none".
Tensor reduced_loss(const Tensor& losses, std::string_view reduction);

/// 0, 1, ... on the device of `model`.
Tensor positions_for(const Tensor& model, SymInt count);

/// The first `kept` sizes of `tensor`, and then `rest`.
Shape leading_sizes_and(const Tensor& tensor, int64_t kept, ShapeRef rest);

enum class Requirement : uint8_t { probabilities, variances, offsets };

/// Throws unless every element of `holds` is true. The host does not read them, so a compiled graph goes on.
void require_all(const Tensor& holds, Requirement requirement);

}  // namespace pullback::detail
