// The primitives behind `embedding_bag`. In each, entry i puts the row `ids[i]` of a table in the bag `bags[i]`. An
// entry is left out if its id is `padding` or its bag is `bag_count`.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback::detail {

/// Checks the operands of a look-up, and returns its padding index counted from 0.
std::optional<int64_t> checked_padding(std::string_view op, const Tensor& ids, const Tensor& weight,
                                       std::optional<int64_t> padding_index);

struct BagEntries {
  Tensor ids;   ///< An int64 vector.
  Tensor bags;  ///< Likewise.
  SymInt bag_count;
  std::optional<int64_t> padding;
};

/// The sum of each bag's rows, each times its weight if `weights` is defined. The result and the weights have the
/// compute dtype of the table.
Tensor sum_bags(const Tensor& table, const BagEntries& entries, const Tensor& weights = {}, bool sparse = false);

/// For each bag and column, the id of the first row with the largest value, or -1 for an empty bag.
Tensor find_bag_maxima(const Tensor& table, const BagEntries& entries);

/// Defined by `sparse`: what `sparse_rows` gives for `values[picks]`, which it gathers only if they are asked for.
/// Nobody may write to `values` or `picks` afterwards.
Tensor sparse_picked_rows(const Tensor& rows, const Tensor& values, const Tensor& picks, ShapeRef shape);

}  // namespace pullback::detail
