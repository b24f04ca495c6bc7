#include "pullback/ops/reduce/quantile.h"

#include "pullback/core/op/kernel_support.h"
#include "pullback/core/op/op_builder.h"
#include "pullback/kernels/lines.h"
#include "pullback/ops/creation/arange.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/index/gather.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/clamp.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/pointwise/rounding.h"
#include "pullback/ops/pointwise/surrogate_gradient.h"
#include "pullback/ops/pointwise/where.h"
#include "pullback/ops/reduce/cumsum.h"
#include "pullback/ops/reduce/min_max.h"
#include "pullback/ops/reduce/sort.h"
#include "pullback/ops/shape/flip.h"
#include "pullback/ops/shape/reshape.h"
#include "pullback/ops/support/autocast.h"
#include "pullback/ops/support/axes.h"
#include "pullback/ops/support/dtypes.h"
#include "pullback/ops/support/require.h"
#include "pullback/ops/support/values_and_indices.h"

namespace pullback {
namespace {

using namespace detail;

// The position in each line of the element of a rank, without a sort. `ranks` is shaped like the result.
const Op arg_select_op =
    primitive("_arg_select", "Tensor input, Axis dim, Tensor ranks")
        .shape([](const Tensor& input, int64_t axis) {
          TensorMeta meta{input.shape().copy(), DType::int64};
          meta.shape[axis] = 1;
          return meta;
        })
        .kernel([](const Tensor& out, const Tensor& input, int64_t axis, const Tensor& ranks) {
          copy_elements(out, ranks);
          kernels::arg_select(extents(input), axis, strided(out), strided(input));
        })
        .batching(Batching::leading);

/// One element of each line. `find(lines, axis)` gives its position, with size 1 along the axis.
ValuesAndIndices ranked(const Tensor& input, int64_t axis, bool keepdim, std::string_view op,
                        FunctionRef<Tensor(const Tensor&, int64_t)> find) {
  const Tensor positions = along_axis(input.detach(), axis, [&](const Tensor& x, int64_t along) {
    check<IndexError>(x.shape(along) > 0, "{}: expected reduction dim {} to have non-zero size", op, along);
    return find(x, along);
  });
  const Tensor values = gather(input, axis, positions);
  if (keepdim) return {values, positions};
  return {values.squeeze(axis), positions.squeeze(axis)};
}

Tensor count_of_numbers(const Tensor& input, int64_t axis) { return eq(input, input).sum(axis, true); }

/// The lower of the middle two.
template <bool skips_nan>
ValuesAndIndices median_along(const Tensor& input, int64_t axis, bool keepdim) {
  return ranked(input, axis, keepdim, "median", [](const Tensor& x, int64_t along) {
    const Tensor numbers = count_of_numbers(x, along), middle = trunc_divide(numbers - 1, 2);
    return arg_select_op(x, along, skips_nan ? middle : where(lt(numbers, x.shape(along)), numbers, middle));
  });
}

/// Ties share the gradient equally.
template <bool skips_nan>
Tensor median_of_all(const Tensor& input) {
  if (input.sym_numel() == 0) return (input.sum() + kNotANumber).to(input.dtype());
  Tensor middle = median_along<skips_nan>(input.flatten(), 0, false).values;
  if (!input.is_floating_point()) return middle;
  const Tensor tied = logical_or(eq(input, middle), logical_and(isnan(input), isnan(middle)));
  return with_derivatives_of(middle, where(tied, input, 0).sum() / tied.sum());
}

/// The elements of sorted lines at fractional ranks.
Tensor between_ranks(const Tensor& sorted, const Tensor& ranks, std::string_view method) {
  const auto at = [&](const Tensor& whole) { return gather(sorted, -1, whole.to(DType::int64)); };
  if (method == "lower") return at(floor(ranks));
  if (method == "higher") return at(ceil(ranks));
  if (method == "nearest") return at(round(ranks));
  if (method == "midpoint") return lerp(at(floor(ranks)), at(ceil(ranks)), 0.5);
  check(method == "linear",
        "quantile: interpolation must be 'linear', 'lower', 'higher', 'midpoint' or 'nearest', got '{}'", method);
  return lerp(at(floor(ranks)), at(ceil(ranks)), ranks - floor(ranks));
}

template <bool skips_nan>
Tensor quantile_of(const Tensor& input, const Tensor& q, std::optional<int64_t> axis, bool keepdim,
                   std::string_view method) {
  if (is_autocasting()) return in_float32(quantile_of<skips_nan>, input, q, axis, keepdim, method);
  check(input.is_floating_point() && input.sym_numel() > 0 && q.dim() <= 1,
        "quantile: expected floating elements and a number or vector q, got {} of shape {} and q of shape {}",
        input.dtype(), input.shape(), q.shape());
  require_all(logical_and(ge(q, 0), le(q, 1)), "quantile: q must be in the range [0, 1]");
  const int64_t along = wrap_axis(axis.value_or(0), input.dim());
  const Tensor sorted = sort(axis && input.dim() > 0 ? movedim(input, along, -1) : input.flatten()).values;
  const Tensor numbers = count_of_numbers(sorted, -1);
  const SymInt last = sorted.shape(-1) - 1;
  // In float32 the last rank of a long line may round up past the end, so the ranks are clamped.
  Tensor ranks = (q.to(input.dtype()) * clamp_min(numbers - 1, 0)).to(DType::float64);
  ranks = where(logical_or(gt(ranks, last), logical_and(le(numbers, last), !skips_nan)), last, ranks);
  Shape shape = q.shape().copy();
  for (int64_t each = 0; each < input.dim(); ++each) {
    const bool reduced = !axis || each == along;
    if (keepdim || !reduced) shape.push_back(reduced ? 1 : input.shape(each));
  }
  return movedim(between_ranks(sorted, ranks, method), -1, 0).reshape(shape).to(input.dtype());
}

constexpr std::string_view kMedianAlong = "Tensor input, int dim, bool keepdim=False";
constexpr std::string_view kQuantile =
    "Tensor input, Operand q, int? dim=None, bool keepdim=False, *, str interpolation='linear'";

const Op quantile_composites[] = {
    composite<kthvalue>("kthvalue", "Tensor input, int k, int dim=-1, bool keepdim=False")
        .result_names("values indices"),
    composite<median_of_all<false>>("median", "Tensor input"),
    composite<median_of_all<true>>("nanmedian", "Tensor input"),
    composite<median_along<false>>("median", kMedianAlong).result_names("values indices"),
    composite<median_along<true>>("nanmedian", kMedianAlong).result_names("values indices"),
    composite<mode>("mode", "Tensor input, int dim=-1, bool keepdim=False").result_names("values indices"),
    composite<quantile_of<false>>("quantile", kQuantile),
    composite<quantile_of<true>>("nanquantile", kQuantile),
    composite<msort>("msort", "Tensor input"),
};

}  // namespace

ValuesAndIndices kthvalue(const Tensor& input, int64_t k, int64_t axis, bool keepdim) {
  return ranked(input, axis, keepdim, "kthvalue", [&](const Tensor& x, int64_t along) {
    check(k >= 1 && k <= x.shape(along), "kthvalue: k = {} is out of range for size {}", k, x.shape(along));
    return arg_select_op(x, along, full_like(x.narrow(along, 0, 1), k - 1, {.dtype = DType::int64}));
  });
}

ValuesAndIndices mode(const Tensor& input, int64_t axis, bool keepdim) {
  return ranked(input, axis, keepdim, "mode", [](const Tensor& x, int64_t along) {
    const auto [sorted, order] = sort(x, along);
    const Tensor positions = axis_positions(sorted, along);
    const Tensor run_starts = cummax(where(ne(sorted, roll(sorted, {1}, along)), positions, 0), along).values;
    return gather(order, along, argmax(positions - run_starts, along, true));
  });
}

Tensor msort(const Tensor& input) { return sort(input, 0).values; }

Tensor median(const Tensor& input) { return median_of_all<false>(input); }

ValuesAndIndices median(const Tensor& input, int64_t axis, bool keepdim) {
  return median_along<false>(input, axis, keepdim);
}

Tensor quantile(const Tensor& input, const Operand& q, std::optional<int64_t> axis, bool keepdim,
                std::string_view method) {
  return quantile_of<false>(input, *q, axis, keepdim, method);
}

Tensor nanmedian(const Tensor& input) { return median_of_all<true>(input); }

ValuesAndIndices nanmedian(const Tensor& input, int64_t axis, bool keepdim) {
  return median_along<true>(input, axis, keepdim);
}

Tensor nanquantile(const Tensor& input, const Operand& q, std::optional<int64_t> axis, bool keepdim,
                   std::string_view method) {
  return quantile_of<true>(input, *q, axis, keepdim, method);
}

}  // namespace pullback
