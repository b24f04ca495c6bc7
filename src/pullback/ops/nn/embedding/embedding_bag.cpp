#include "pullback/ops/nn/embedding/embedding_bag.h"

#include "pullback/core/op/op_builder.h"
#include "pullback/core/thread_state.h"
#include "pullback/ops/creation/arange.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/index/index.h"
#include "pullback/ops/nn/embedding/embedding.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/clamp.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/pointwise/where.h"
#include "pullback/ops/reduce/cumsum.h"
#include "pullback/ops/reduce/min_max.h"
#include "pullback/ops/reduce/norm.h"
#include "pullback/ops/reduce/sum.h"
#include "pullback/ops/shape/pad.h"
#include "pullback/ops/support/dtypes.h"
#include "pullback/ops/support/require.h"

namespace pullback {
namespace {

using namespace detail;

/// The maximum of each bag. The length of the longest bag determines a shape, so this reads it from the tensor.
Tensor maxima_of_bags(const Tensor& rows, const Tensor& counted, const Tensor& starts, const Tensor& ends) {
  const Tensor places =
      starts.unsqueeze(1) + positions_for(rows, std::max<int64_t>(amax(ends - starts).item<int64_t>(), 1));
  const Tensor within = where(lt(places, ends.unsqueeze(1)), places, rows.shape(0));
  const Tensor present = index(constant_pad(counted, {0, 1}), within).unsqueeze(2);
  const Tensor members =
      where(present, index(constant_pad(rows, {0, 0, 0, 1}), within), -std::numeric_limits<double>::infinity());
  return where(any(present, 1), max(members, 1).values, 0);
}

const Op embedding_bag_composites[] = {
    composite<embedding_renorm_>("embedding_renorm_", "Tensor weight, Tensor indices, float max_norm, float norm_type"),
    composite<scale_grad_by_frequency>("_scale_grad_by_freq", "Tensor rows, Tensor ids, int table_size"),
    composite<reduce_bags>("_reduce_bags", "Tensor rows, Tensor ids, Tensor offsets, str mode, int? padding_idx"),
};

}  // namespace

const Tensor& embedding_renorm_(const Tensor& weight, const Tensor& ids, double max_norm, double order) {
  const NoGrad unrecorded;
  const Tensor rows = embedding(ids, weight), norms = vector_norm(rows, order, -1, true);
  return index_put_(weight, ids.to(DType::int64), where(gt(norms, max_norm), rows * (max_norm / (norms + 1e-7)), rows));
}

Tensor scale_grad_by_frequency(const Tensor& rows, const Tensor& ids, SymInt table_size) {
  const Tensor flat = ids.flatten().to(DType::int64), fixed = rows.detach();
  const Tensor counts = index_add(new_zeros(flat, {table_size}), 0, flat, ones_like(flat));
  return fixed + (rows - fixed) / index_select(counts, 0, flat).reshape(ids.shape()).unsqueeze(-1);
}

Tensor reduce_bags(const Tensor& rows, const Tensor& ids, const Tensor& offsets, std::string_view mode,
                   std::optional<int64_t> padding_index) {
  check<ValueError>(mode == "sum" || mode == "mean" || mode == "max",
                    "embedding_bag: the mode must be 'sum', 'mean' or 'max', got '{}'", mode);
  check(rows.dim() == 2 && ids.shape() == rows.shape(0) && offsets.dim() == 1 && offsets.shape(0) > 0 &&
            kind_of(offsets.dtype()) == DTypeKind::integer,
        "embedding_bag: ids of shape {} do not fit {} offsets of shape {}", ids.shape(), offsets.dtype(),
        offsets.shape());
  const SymInt bags = offsets.shape(0) - 1, count = rows.shape(0);
  if (bags == 0) return rows.narrow(0, 0, 0).clone();
  const Tensor starts = offsets.to(DType::int64).narrow(0, 0, bags), ends = offsets.to(DType::int64).narrow(0, 1, bags);
  require_all(logical_and(eq(starts[0], 0), logical_and(le(starts, ends), le(ends, count))), Requirement::offsets);
  const Tensor counted = ne(ids, padding_index.value_or(-1));
  return in_full_precision("embedding_bag", rows, [&](const Tensor& x) {
    if (mode == "max") return maxima_of_bags(x, counted, starts, ends);
    // Rows that do not count go to one more bag, which is dropped.
    const Tensor ended = index_add(new_zeros(ends, {count + 1}), 0, clamp(ends, 0, count), ones_like(ends));
    const Tensor bag = where(counted, cumsum(ended, 0).narrow(0, 0, count), bags);
    const auto totals = [&](const Tensor& values) {
      return index_add(new_zeros(values, {bags + 1, values.shape(1)}), 0, bag, values).narrow(0, 0, bags);
    };
    return mode == "sum" ? totals(x) : totals(x) / clamp_min(totals(ones_like(bag).unsqueeze(1)), 1);
  });
}

}  // namespace pullback
