#include "pullback/ops/reduce/min_max.h"

#include "pullback/core/op/kernel_support.h"
#include "pullback/core/op/op_builder.h"
#include "pullback/core/thread_state.h"
#include "pullback/kernels/lines.h"
#include "pullback/kernels/reduce/reduce.h"
#include "pullback/ops/index/gather.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/clamp.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/reduce/reduction_op.h"
#include "pullback/ops/support/axes.h"
#include "pullback/ops/support/values_and_indices.h"

namespace pullback {
namespace {

using namespace detail;

/// Each element's share of the gradient of an extreme: 1 / (number of ties) where the extreme is attained, and 0
/// elsewhere.
Tensor tie_shares(const Derivation& c) {
  const Tensor& input = c.input(0);
  const Tensor attained = logical_or(eq(input, with_kept_axes(c, c.result(), input.shape())), isnan(input));
  return attained / sum_op(attained, c.arg<IntList>(1), true, compute_dtype(input.dtype()));
}

template <kernels::Reduction kind>
OpBuilder extreme(std::string_view name) {
  return reduction<kind>(name)
      .pullback(0, reads(0, result()), [](auto& c) { return tie_shares(c) * with_kept_axes(c, c.grad(), c.shape(0)); })
      .tangent([](auto& c) { return sum_alike(c, tie_shares(c) * c.grad()); });
}

const Op amax_op = extreme<kernels::Reduction::max>("_amax");
const Op amin_op = extreme<kernels::Reduction::min>("_amin");

Tensor reduce_to_extreme(const Op& op, const Tensor& input, IntList axes, bool keepdim) {
  const Ints reduced = reduced_axes(input, axes, op.public_name());
  check(!axes.empty() || input.sym_numel() > 0, "{}: the input has no elements, so a reduction dim must be specified",
        op.public_name());
  for (const int64_t axis : reduced) {
    check<IndexError>(
        input.shape(axis) > 0, "{}: expected reduction dim {} to have non-zero size", op.public_name(), axis);
  }
  return op(input, reduced, keepdim, input.dtype());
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

Tensor extreme_positions(const Tensor& input, int64_t axis, bool largest) {
  return along_axis(input, axis, [&](const Tensor& x, int64_t along) { return arg_extreme_op(x, along, largest); });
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

using AlongAxis = ValuesAndIndices (*)(const Tensor&, int64_t, bool);

const Op min_max_composites[] = {
    composite<aminmax>("aminmax", "Tensor input, *, int? dim=None, bool keepdim=False").result_names("min max"),
    composite<amax>("amax", kOverAxes),
    composite<amin>("amin", kOverAxes),
    composite("max", "Tensor input", [](const Tensor& input) { return amax(input); }),
    composite("min", "Tensor input", [](const Tensor& input) { return amin(input); }),
    composite<argmax>("argmax", "Tensor input, int? dim=None, bool keepdim=False"),
    composite<argmin>("argmin", "Tensor input, int? dim=None, bool keepdim=False"),
    // These overloads come first, because a zero-dimensional integer tensor would also be accepted as `dim`.
    composite<maximum>("max", "Tensor input, Tensor other"),
    composite<minimum>("min", "Tensor input, Tensor other"),
    composite<static_cast<AlongAxis>(max)>("max", "Tensor input, int dim, bool keepdim=False")
        .result_names(kValuesAndIndices),
    composite<static_cast<AlongAxis>(min)>("min", "Tensor input, int dim, bool keepdim=False")
        .result_names(kValuesAndIndices),
};

}  // namespace

Tensor amax(const Tensor& input, IntList axes, bool keepdim) {
  return reduce_to_extreme(amax_op, input, axes, keepdim);
}

Tensor amin(const Tensor& input, IntList axes, bool keepdim) {
  return reduce_to_extreme(amin_op, input, axes, keepdim);
}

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

std::pair<Tensor, Tensor> aminmax(const Tensor& input, std::optional<int64_t> axis, bool keepdim) {
  const IntList axes = axis ? IntList(*axis) : IntList();
  return std::pair(amin(input, axes, keepdim), amax(input, axes, keepdim));
}

}  // namespace pullback
