#include "pullback/ops/reduce/reduction_op.h"

#include <cmath>

#include "pullback/core/op/op_builder.h"
#include "pullback/core/thread_state.h"
#include "pullback/kernels/reduce/reduce.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/pointwise/where.h"
#include "pullback/ops/support/require.h"
#include "pullback/sym/shape_math.h"

namespace pullback::detail {

Shape reduced_shape(ShapeRef shape, IntList axes, bool keepdim) {
  Shape reduced;
  for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
    if (!axes.contains(axis)) {
      reduced.push_back(shape[axis]);
    } else if (keepdim) {
      reduced.push_back(1);
    }
  }
  return reduced;
}

Tensor with_kept_axes(const Derivation& c, const Tensor& reduced, ShapeRef input_shape) {
  return c.arg<bool>(2) ? reduced : reduced.view(reduced_shape(input_shape, c.arg<IntList>(1), true));
}

const Op sum_op =
    reduction<kernels::Reduction::sum>("_sum")
        .pullback(0, reads(), [](auto& c) { return with_kept_axes(c, c.grad(), c.shape(0)).expand(c.shape(0)); })
        .forward(Forward::linear);

Tensor sum_alike(const Derivation& c, const Tensor& terms) {
  return sum_op(terms, c.arg<IntList>(1), c.arg<bool>(2), c.arg<DType>(3));
}

Ints reduced_axes(const Tensor& input, IntList axes, std::string_view op) {
  check(input.shape().size() <= kMostAxes, "{}: only tensors with up to {} dims are supported", op, kMostAxes);
  const Ints named = wrap_axes(axes, input.dim(), op);
  Ints reduced;
  for (int64_t axis = 0; axis < input.dim(); ++axis) {
    if (axes.empty() || IntList(named).contains(axis)) reduced.push_back(axis);
  }
  return reduced;
}

Tensor in_compute_dtype(const Tensor& input, std::string_view op) {
  check(input.is_inexact(), "{}: the input must have a floating point or complex dtype, got {}", op, input.dtype());
  return input.to(compute_dtype(input.dtype()));
}

Tensor flat_at_zero_pow(const Tensor& base, double power) {
  const Tensor zero = eq(base, 0);
  return where(zero, std::pow(0.0, power), pow(where(zero, 1, base), power));
}

TensorMeta positions_along(const Tensor& input, int64_t axis, SymInt count) {
  TensorMeta meta{input.shape().copy(), DType::int64};
  meta.shape[axis] = count;
  return meta;
}

DType accumulator_dtype(const Tensor& input, std::optional<DType> wanted) {
  if (!wanted && input.dtype() == DType::uint64)
    require_all(le(input, INT64_MAX), "a uint64 value is too large for an int64 sum or product; pass dtype=uint64");
  return wanted.value_or(input.is_inexact() ? input.dtype() : DType::int64);
}

}  // namespace pullback::detail
