#include "pullback/ops/reduce/sum.h"

#include "pullback/core/op/op_builder.h"
#include "pullback/kernels/reduce/reduce.h"
#include "pullback/ops/creation/copy.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/pointwise/transcendental.h"
#include "pullback/ops/pointwise/where.h"
#include "pullback/ops/reduce/min_max.h"
#include "pullback/ops/reduce/reduction_op.h"
#include "pullback/ops/shape/cat.h"
#include "pullback/ops/shape/slice.h"
#include "pullback/ops/shape/view_as_real.h"
#include "pullback/ops/support/autocast.h"
#include "pullback/sym/shape_math.h"

namespace pullback {
namespace {

using namespace detail;

const Op sum_of_squares_op =
    reduction<kernels::Reduction::sum_of_squares>("_sum_of_squares")
        .pullback(0, reads(0),
                  [](const Derivation& c) {
                    const Tensor& input = c.input(0);
                    return input * with_kept_axes(c, (c.grad() * 2).to(compute_dtype(input.dtype())), c.shape(0));
                  })
        .tangent([](auto& c) { return sum_alike(c, c.grad() * c.input(0)) * 2; });

/// Multiplies the two halves of each axis until one element is left. Unlike the formula result / input, this has the
/// right derivatives at zeros.
Tensor product_by_halving(const Tensor& input, IntList axes, bool keepdim, DType dtype) {
  Tensor product = to(input, {.dtype = is_half(dtype) ? DType::float32 : dtype}, MemoryFormat::preserve, true);
  for (const int64_t axis : axes) {
    if (product.shape(axis) == 0) product = product.sum(axis, true) + 1;
    while (product.shape(axis) > 1) {
      const SymInt half = product.shape(axis) / 2;
      const Tensors parts = split_with_sizes(product, {half, half, product.shape(axis) % 2}, axis);
      product = cat({parts[0] * parts[1], parts[2]}, axis);
    }
  }
  return product.reshape(reduced_shape(input.shape(), axes, keepdim)).to(dtype);
}

const Op prod_op = reduction<kernels::Reduction::product>("_prod").decomposition<product_by_halving>();

/// For a bool result the input is converted to bool first. The kernels would compute in int64, where 1 and -1 cancel
/// and 0.5 is false.
Tensor reduce_to_total(const Op& op, const Tensor& input, IntList axes, bool keepdim, std::optional<DType> dtype) {
  const Ints reduced = reduced_axes(input, axes, op.public_name());
  if (dtype == DType::boolean) return op(input.to(DType::boolean), reduced, keepdim, DType::boolean);
  const DType total = accumulator_dtype(input, dtype);
  return op(input.is_complex() || is_complex(total) ? input.to(total) : input, reduced, keepdim, total);
}

/// PyTorch's `all` and `any` return uint8 for a uint8 input.
Tensor truth_for(const Tensor& input, const Tensor& truth) {
  return input.dtype() == DType::uint8 ? truth.to(DType::uint8) : truth;
}

/// To `all` and `any`, unlike PyTorch's other reductions, an empty list means no axes instead of every axis.
template <auto quantifier>
Tensor over_listed_axes(const Tensor& input, std::optional<IntList> axes, bool keepdim) {
  if (axes && axes->empty()) return quantifier(input.unsqueeze(0), 0, false);
  return quantifier(input, axes.value_or(IntList()), keepdim);
}

const Op sum_composites[] = {
    composite<sum>("sum", kAccumulating),
    composite<prod>("prod", kAccumulating),
    composite(
        "sum_to_size", "Tensor input, Shape... size",
        [](const Tensor& input, ShapeRef shape) { return shape.empty() ? sum(input) : sum_to_size(input, shape); }),
    composite<over_listed_axes<all>>("all", kOverAxes),
    composite<over_listed_axes<any>>("any", kOverAxes),
    composite<count_nonzero>("count_nonzero", "Tensor input, int[]? dim=None"),
    composite<nansum>("nansum", kAccumulating),
    composite<logsumexp>("logsumexp", "Tensor input, int[] dim, bool keepdim=False"),
};

}  // namespace

Tensor sum(const Tensor& input, IntList axes, bool keepdim, std::optional<DType> dtype) {
  if (const DType total = dtype.value_or(input.dtype()); is_complex(total)) {
    const Ints reduced = reduced_axes(input, axes, "sum");
    return as_complex(sum_op(view_as_real(input.to(total)), reduced, keepdim, real_dtype(total)));
  }
  return reduce_to_total(sum_op, input, axes, keepdim, dtype);
}

Tensor nansum(const Tensor& input, IntList axes, bool keepdim, std::optional<DType> dtype) {
  return sum(where(isnan(input), false, input), axes, keepdim, dtype);
}

Tensor prod(const Tensor& input, IntList axes, bool keepdim, std::optional<DType> dtype) {
  if (is_autocasting() && !dtype) return in_float32(prod, input, axes, keepdim, dtype);
  return reduce_to_total(prod_op, input, axes, keepdim, dtype);
}

Tensor sum_to_size(const Tensor& input, ShapeRef shape) {
  if (input.shape() == shape) return input;
  check(broadcasts_to(shape, input.shape()), "sum_to_size: size {} is not expandable to size {}", shape, input.shape());
  const int64_t added = input.dim() - std::ssize(shape);
  Ints axes;
  for (int64_t axis = 0; axis < input.dim(); ++axis) {
    if (axis < added || shape[axis - added] != input.shape(axis)) axes.push_back(axis);
  }
  const Tensor total = sum(input, axes, added == 0);
  return total.shape() == shape ? total : total.view(shape);
}

Tensor sum_of_squares(const Tensor& input, IntList axes, bool keepdim, std::optional<DType> dtype) {
  if (input.is_complex()) {
    const Ints reduced = reduced_axes(input, axes, "sum_of_squares");
    return sum_of_squares_op(view_as_real(input), reduced, keepdim, dtype.value_or(real_dtype(input.dtype()))).sum(-1);
  }
  return reduce_to_total(sum_of_squares_op, input, axes, keepdim, dtype);
}

Tensor all(const Tensor& input, IntList axes, bool keepdim) {
  return truth_for(input, eq(sum(logical_not(input), axes, keepdim), 0));
}

Tensor any(const Tensor& input, IntList axes, bool keepdim) {
  return truth_for(input, ne(sum(input.to(DType::boolean), axes, keepdim), 0));
}

Tensor Tensor::sum(IntList axes, bool keepdim) const { return pullback::sum(*this, axes, keepdim); }

Tensor logsumexp(const Tensor& input, IntList axes, bool keepdim) {
  const DType result = input.is_inexact() ? input.dtype() : default_dtype();
  const Tensor wide = input.to(compute_dtype(result));
  if (wide.sym_numel() == 0) return log(sum(wide, axes, keepdim)).to(result);
  const Tensor largest = amax(real(wide.detach()), axes, true);
  const Tensor shift = where(isinf(largest), 0, largest);
  const Tensor logs = log(sum(exp(wide - shift), axes, keepdim));
  return (logs + shift.reshape(logs.shape())).to(result);
}

Tensor count_nonzero(const Tensor& input, IntList axes) { return sum(ne(input, 0), axes); }

}  // namespace pullback
