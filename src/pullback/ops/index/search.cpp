#include "pullback/ops/index/search.h"

#include <bit>

#include "pullback/core/op/op_builder.h"
#include "pullback/core/thread_state.h"
#include "pullback/ops/creation/arange.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/index/gather.h"
#include "pullback/ops/index/index.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/clamp.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/reduce/cumsum.h"
#include "pullback/ops/reduce/sort.h"
#include "pullback/ops/reduce/sum.h"
#include "pullback/ops/shape/pad.h"
#include "pullback/ops/shape/reshape.h"
#include "pullback/ops/shape/slice.h"

namespace pullback {
namespace {

using namespace detail;

/// Bisects for every value at once: how many leading elements of `sorted` does `precedes(element)` hold for?
Tensor count_preceding(const Tensor& sorted, const Tensor& values, FunctionRef<Tensor(const Tensor&)> precedes) {
  const int64_t count = sorted.size(-1);
  Tensor position = zeros_like(values, {.dtype = DType::int64});
  const TrustedIndices in_range;
  for (auto step = static_cast<int64_t>(std::bit_floor(static_cast<uint64_t>(count))); step > 0; step /= 2) {
    const Tensor probe = clamp_max(position + (step - 1), count - 1);
    position = add(position, precedes(sorted.dim() == 1 ? index(sorted, probe) : gather(sorted, -1, probe)), step);
  }
  return clamp_max(position, count);
}

Tensor search_with_options(const Tensor& sequence, const Tensor& values, bool as_int32, bool right,
                           std::optional<std::string_view> side, const Tensor& sorter) {
  check(!side || side == "right" || (side == "left" && !right),
        "searchsorted: side must be 'left' or 'right', and agree with right={}, got '{}'", right, side.value_or(""));
  check(!sorter.defined() || sorter.shape() == sequence.shape(), "searchsorted: the sorter must have the shape {}",
        sequence.shape());
  const Tensor sorted = sorter.defined() ? gather(sequence, -1, sorter) : sequence;
  return searchsorted(sorted, values, right || side == "right").to(as_int32 ? DType::int32 : DType::int64);
}

/// The stable order of the rows of a matrix, compared from the left.
Tensor row_order(const Tensor& rows) {
  Tensor order = axis_positions(rows, 0).flatten();
  for (int64_t column = rows.size(1) - 1; column >= 0; --column)
    order = index(order, argsort(index(rows.select(1, column), order)));
  return order;
}

/// The distinct values of narrow integers and their counts, by counting instead of sorting.
Tensors count_distinct(const Tensor& input) {
  const int64_t size = int64_t{1} << (8 * item_size(input.dtype())), least = is_signed(input.dtype()) ? -size / 2 : 0;
  const Tensor candidates = positions_for(input, size) + least;
  const Tensor counts = index(totals_by_position(input.flatten(), {}, size), candidates);
  const Tensor present = nonzero(counts).flatten();
  return {index(candidates, present).to(input.dtype()), Tensor(), index(counts, present)};
}

const Op search_composites[] = {
    composite<search_with_options>(
        "searchsorted",
        "Tensor sorted_sequence, Operand input, *, bool out_int32=False, bool right=False, "
        "str? side=None, Tensor? sorter=None"),
    composite<bucketize>("bucketize", "Operand input, Tensor boundaries, *, bool out_int32=False, bool right=False"),
    composite("isin", "Operand elements, Operand test_elements, *, bool assume_unique=False, bool invert=False",
              [](const Tensor& elements, const Tensor& candidates, bool, bool invert) {
                return invert ? logical_not(isin(elements, candidates)) : isin(elements, candidates);
              }),
    composite("_unique", "Tensor input, int? dim, bool consecutive, bool with_inverse",
              [](const Tensor& input, std::optional<int64_t> axis, bool consecutive, bool with_inverse) {
                const bool is_narrow = kind_of(input.dtype()) == DTypeKind::integer && item_size(input.dtype()) <= 2;
                if (is_narrow && !axis && !consecutive && !with_inverse && input.sym_numel() > UINT16_MAX)
                  return count_distinct(input);
                const Distinct found = unique(input, axis, consecutive);
                return Tensors{found.values, found.inverse, found.counts};
              }),
};

}  // namespace

Tensor searchsorted(const Tensor& sorted, const Tensor& values, bool right) {
  check(sorted.dim() == 1 || (sorted.dim() > 1 && sorted.dim() == values.dim() &&
                              sorted.shape().first(sorted.dim() - 1) == values.shape().first(values.dim() - 1)),
        "searchsorted: a sequence of shape {} does not fit values of shape {}", sorted.shape(), values.shape());
  return count_preceding(
      sorted.detach(), values, [&](const Tensor& element) { return logical_not((right ? gt : ge)(element, values)); });
}

Tensor isin(const Tensor& elements, const Tensor& candidates) {
  constexpr int64_t kComparingPaysUpTo = 16;
  const Tensor list = candidates.detach().flatten();
  if (list.shape(0) <= kComparingPaysUpTo)
    return any(eq(elements.dim() == 0 ? elements : elements.unsqueeze(-1), list), -1);
  const Tensor sorted = sort(list).values;
  const Tensor below = count_preceding(sorted, elements, [&](const Tensor& each) { return lt(each, elements); });
  return eq(index(sorted, clamp_max(below, list.shape(0) - 1)), elements);
}

Distinct unique(const Tensor& input, std::optional<int64_t> axis, bool consecutive) {
  if (!axis) {
    Distinct found = unique(input.flatten(), 0, consecutive);
    found.inverse = found.inverse.view(input.shape());
    return found;
  }
  const SymInt count = input.shape(*axis);
  const Tensor slices = movedim(input.detach(), *axis, 0);
  const Tensor rows = slices.reshape({count, element_count(slices.shape().from(1))});
  check(count == 0 || rows.shape(1) > 0, "unique: the slices of shape {} along dim {} are empty", input.shape(), *axis);
  const Tensor order = consecutive ? axis_positions(rows, 0).flatten() : row_order(rows);
  const Tensor sorted = index(rows, order);
  const Tensor changes = any(ne(trimmed(sorted, 0, 1, 0), trimmed(sorted, 0, 0, 1)), 1);
  const Tensor is_first = constant_pad(changes, {count == 0 ? 0 : 1, 0}, true);
  const Tensor starts = nonzero(is_first).flatten();
  return {index_select(input, *axis, index(order, starts)), index_put(order, order, cumsum(is_first, 0) - 1),
          diff(constant_pad(starts, {0, 1}, count.value()))};
}

Tensor bucketize(const Tensor& input, const Tensor& boundaries, bool as_int32, bool right) {
  check(boundaries.dim() == 1, "bucketize: the boundaries must be a vector, got shape {}", boundaries.shape());
  return search_with_options(boundaries, input, as_int32, right, {}, {});
}

}  // namespace pullback
