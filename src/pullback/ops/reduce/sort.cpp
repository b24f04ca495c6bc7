// The primitive finds positions, and `gather` fetches the values, which gives them their derivatives.
#include "pullback/ops/reduce/sort.h"

#include "pullback/core/op/kernel_support.h"
#include "pullback/core/op/op_builder.h"
#include "pullback/core/thread_state.h"
#include "pullback/kernels/lines.h"
#include "pullback/ops/index/gather.h"
#include "pullback/ops/reduce/reduction_op.h"
#include "pullback/ops/support/axes.h"
#include "pullback/ops/support/values_and_indices.h"

namespace pullback {
namespace {

using namespace detail;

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

Tensor first_in_order(const Tensor& input, int64_t axis, std::optional<SymInt> count, bool descending) {
  return along_axis(input, axis, [&](const Tensor& x, int64_t along) {
    return argsort_op(x, along, count.value_or(x.shape(along)), descending);
  });
}

// Every sort is stable, and `topk` always sorted.
constexpr std::string_view kSorting = "Tensor input, int dim=-1, bool descending=False, bool? stable=None";

const Op sort_composites[] = {
    composite<argsort>("argsort", kSorting),
    composite<sort>("sort", kSorting).result_names(kValuesAndIndices),
    composite<topk>("topk", "Tensor input, int k, int dim=-1, bool largest=True, bool sorted=True")
        .result_names(kValuesAndIndices),
};

}  // namespace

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
