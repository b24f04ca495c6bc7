// The primitives find positions, and `gather` fetches the values, which gives them their derivatives.
#include "pullback/ops/order.h"
#include "pullback/core/thread_state.h"

#include "pullback/core/kernel_support.h"
#include "pullback/core/op_builder.h"
#include "pullback/kernels/lines.h"
#include "pullback/ops/along_axis.h"
#include "pullback/ops/gather.h"
#include "pullback/ops/selection.h"

namespace pullback {
namespace {

using namespace detail;

TensorMeta positions_along(const Tensor& input, int64_t axis, SymInt count) {
  TensorMeta meta{input.shape().copy(), DType::int64};
  meta.shape[axis] = count;
  return meta;
}

const Op arg_extreme_op =
    primitive("_arg_extreme", "Tensor input, Axis dim, bool largest")
        .shape([](const Tensor& input, int64_t axis, bool largest) {
          check<IndexError>(input.shape(axis) > 0, "{}: expected reduction dim {} to have non-zero size",
                            largest ? "argmax" : "argmin", axis);
          return positions_along(input, axis, 1);
        })
        .kernel([](const Tensor& out, const Tensor& input, int64_t axis, bool largest) {
          kernels::arg_extreme(largest, extents(input), axis, strided(out), strided(input));
        })
        .batching(Batching::leading);

const Op argsort_op =
    primitive("_argsort", "Tensor input, Axis dim, int count, bool descending")
        .shape([](const Tensor& input, int64_t axis, SymInt count) {
          check(count >= 0 && count <= input.shape(axis), "topk: k = {} is out of range for size {}", count,
                input.shape(axis));
          return positions_along(input, axis, count);
        })
        .kernel([](const Tensor& out, const Tensor& input, int64_t axis, int64_t count, bool descending) {
          kernels::arg_sort(descending, count, extents(input), axis, strided(out), strided(input));
        })
        .batching(Batching::leading);

Tensor extreme_positions(const Tensor& input, int64_t axis, bool largest) {
  return along_axis(input, axis, [&](const Tensor& x, int64_t along) { return arg_extreme_op(x, along, largest); });
}

Tensor first_in_order(const Tensor& input, int64_t axis, std::optional<SymInt> count, bool descending) {
  return along_axis(input, axis, [&](const Tensor& x, int64_t along) {
    return argsort_op(x, along, count.value_or(x.shape(along)), descending);
  });
}

Tensor find_extreme(const Tensor& input, std::optional<int64_t> axis, bool keepdim, bool largest) {
  if (!axis) return extreme_positions(input.flatten(), 0, largest).view(Shape(keepdim ? input.dim() : 0, 1));
  const Tensor positions = extreme_positions(input, *axis, largest);
  return keepdim ? positions : positions.squeeze(*axis);
}

ValuesAndIndices extreme_with_position(const Tensor& input, int64_t axis, bool keepdim, bool largest) {
  const Tensor positions = extreme_positions(input, axis, largest);
  const detail::TrustedIndices in_range;
  const Tensor values = gather(input, axis, positions);
  return keepdim ? ValuesAndIndices{values, positions}
                 : ValuesAndIndices{values.squeeze(axis), positions.squeeze(axis)};
}

constexpr std::string_view kValuesAndIndices = "values indices";
// Every sort is stable, and `topk` always sorted.
constexpr std::string_view kSorting = "Tensor input, int dim=-1, bool descending=False, bool? stable=None";

const Op order_composites[] = {
    composite<argmax>("argmax", "Tensor input, int? dim=None, bool keepdim=False"),
    composite<argmin>("argmin", "Tensor input, int? dim=None, bool keepdim=False"),
    // These come first, because an integer tensor without axes would also pass for `dim`.
    composite<maximum>("max", "Tensor input, Tensor other"),
    composite<minimum>("min", "Tensor input, Tensor other"),
    composite<max>("max", "Tensor input, int dim, bool keepdim=False").result_names(kValuesAndIndices),
    composite<min>("min", "Tensor input, int dim, bool keepdim=False").result_names(kValuesAndIndices),
    composite<argsort>("argsort", kSorting),
    composite<sort>("sort", kSorting).result_names(kValuesAndIndices),
    composite<topk>("topk", "Tensor input, int k, int dim=-1, bool largest=True, bool sorted=True")
        .result_names(kValuesAndIndices),
};

}  // namespace

Tensor argmax(const Tensor& input, std::optional<int64_t> axis, bool keepdim) {
  return find_extreme(input, axis, keepdim, true);
}
Tensor argmin(const Tensor& input, std::optional<int64_t> axis, bool keepdim) {
  return find_extreme(input, axis, keepdim, false);
}
ValuesAndIndices max(const Tensor& input, int64_t axis, bool keepdim) {
  return extreme_with_position(input, axis, keepdim, true);
}
ValuesAndIndices min(const Tensor& input, int64_t axis, bool keepdim) {
  return extreme_with_position(input, axis, keepdim, false);
}
Tensor argsort(const Tensor& input, int64_t axis, bool descending) {
  return first_in_order(input, axis, {}, descending);
}

ValuesAndIndices sort(const Tensor& input, int64_t axis, bool descending) {
  const Tensor positions = argsort(input, axis, descending);
  const detail::TrustedIndices in_range;
  return {gather(input, axis, positions), positions};
}

ValuesAndIndices topk(const Tensor& input, SymInt k, int64_t axis, bool largest) {
  const Tensor positions = first_in_order(input, axis, k, largest);
  const detail::TrustedIndices in_range;
  return {gather(input, axis, positions), positions};
}

}  // namespace pullback
