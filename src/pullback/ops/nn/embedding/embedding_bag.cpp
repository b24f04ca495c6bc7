#include "pullback/ops/nn/embedding/embedding_bag.h"

#include "pullback/core/op/op_builder.h"
#include "pullback/core/thread_state.h"
#include "pullback/ops/creation/arange.h"
#include "pullback/ops/creation/full.h"
#include "pullback/ops/index/gather.h"
#include "pullback/ops/index/index.h"
#include "pullback/ops/nn/embedding/bag_ops.h"
#include "pullback/ops/nn/embedding/embedding.h"
#include "pullback/ops/pointwise/arithmetic.h"
#include "pullback/ops/pointwise/clamp.h"
#include "pullback/ops/pointwise/comparison.h"
#include "pullback/ops/pointwise/where.h"
#include "pullback/ops/reduce/cumsum.h"
#include "pullback/ops/reduce/norm.h"
#include "pullback/ops/shape/pad.h"
#include "pullback/ops/support/dtypes.h"
#include "pullback/ops/support/require.h"

namespace pullback {
namespace {

using namespace detail;

/// Checks the offsets, and finds the bag of each id. Those after the last bag get the number of bags.
BagEntries entries_of_bags(const Tensor& ids, const Tensor& offsets, std::optional<int64_t> padding) {
  check(ids.dim() == 1 && offsets.dim() == 1 && offsets.shape(0) > 0 && kind_of(offsets.dtype()) == DTypeKind::integer,
        "embedding_bag: ids of shape {} do not fit {} offsets of shape {}", ids.shape(), offsets.dtype(),
        offsets.shape());
  const SymInt bags = offsets.shape(0) - 1, count = ids.shape(0);
  const Tensor starts = offsets.to(DType::int64).narrow(0, 0, bags), ends = offsets.to(DType::int64).narrow(0, 1, bags);
  if (bags > 0)
    require_all(logical_and(eq(starts[0], 0), logical_and(le(starts, ends), le(ends, count))), Requirement::offsets);
  const Tensor ended = index_add(new_zeros(ends, {count + 1}), 0, clamp(ends, 0, count), ones_like(ends));
  return {ids.to(DType::int64), cumsum(ended, 0).narrow(0, 0, count), bags, padding};
}

Tensor reduce_entries(const Tensor& table, const BagEntries& entries, std::string_view mode, const Tensor& weights,
                      bool sparse) {
  check<ValueError>(mode == "sum" || mode == "mean" || mode == "max",
                    "embedding_bag: the mode must be 'sum', 'mean' or 'max', got '{}'", mode);
  check_floating("embedding_bag", table.dtype());
  const DType wide = compute_dtype(table.dtype());
  if (mode == "max") {
    const Tensor winners = find_bag_maxima(table, entries);
    const TrustedIndices in_range;
    const Tensor rows = table.shape(0) > 0 ? table : constant_pad(table, {0, 0, 0, 1});
    return where(ge(winners, 0), gather(rows, 0, clamp_min(winners, 0)), 0);
  }
  const Tensor sums = sum_bags(table, entries, weights.defined() ? weights.to(wide) : weights, sparse);
  if (mode == "sum") return sums.to(table.dtype());
  const Tensor counted = ne(entries.ids, entries.padding.value_or(-1)).to(DType::int64);
  const Tensor sizes = index_add(new_zeros(counted, {entries.bag_count + 1}), 0, entries.bags, counted);
  return (sums / clamp_min(sizes.narrow(0, 0, entries.bag_count), 1).unsqueeze(1)).to(table.dtype());
}

const Op embedding_bag_composites[] = {
    composite<embedding_renorm_>("embedding_renorm_", "Tensor weight, Tensor indices, float max_norm, float norm_type"),
    composite<scale_grad_by_frequency>("_scale_grad_by_freq", "Tensor rows, Tensor ids, int table_size"),
    composite<embedding_bag>("_embedding_bag",
                             "Tensor ids, Tensor weight, Tensor offsets, str mode, Tensor? per_sample_weights, int? "
                             "padding_idx, bool sparse"),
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
  check(rows.dim() == 2 && ids.shape() == rows.shape(0), "embedding_bag: ids of shape {} do not fit rows of shape {}",
        ids.shape(), rows.shape());
  BagEntries entries = entries_of_bags(ids, offsets, {});
  if (padding_index) entries.bags = where(ne(ids, *padding_index), entries.bags, entries.bag_count);
  entries.ids = positions_for(rows, rows.shape(0));
  return reduce_entries(rows, entries, mode, {}, false);
}

Tensor embedding_bag(const Tensor& ids, const Tensor& weight, const Tensor& offsets, std::string_view mode,
                     const Tensor& per_sample_weights, std::optional<int64_t> padding_index, bool sparse) {
  padding_index = checked_padding("embedding_bag", ids, weight, padding_index);
  if (per_sample_weights.defined()) {
    check<ValueError>(per_sample_weights.shape() == ids.shape(),
                      "embedding_bag: per_sample_weights must have the input's shape, {}", ids.shape());
    check<NotImplementedError>(mode == "sum", "embedding_bag: per_sample_weights need mode='sum', got '{}'", mode);
  }
  // The search for maxima gives a dense gradient.
  if (mode == "max" && sparse)
    return reduce_bags(embedding(ids, weight, padding_index, sparse), ids, offsets, mode, padding_index);
  return reduce_entries(weight, entries_of_bags(ids, offsets, padding_index), mode, per_sample_weights, sparse);
}

}  // namespace pullback
