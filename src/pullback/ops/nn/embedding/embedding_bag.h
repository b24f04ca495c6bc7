// Reduces bags of embeddings, and the options of a look-up that do more than read rows.
#pragma once

#include <string_view>

#include "pullback/core/tensor.h"

namespace pullback {

/// Shrinks each row of `weight` that `ids` names to a norm of at most `max_norm`, in place and unseen by autograd.
const Tensor& embedding_renorm_(const Tensor& weight, const Tensor& ids, double max_norm, double order = 2);

/// `rows` as they are, but with the gradient of each divided by the number of times that its id occurs.
Tensor scale_grad_by_frequency(const Tensor& rows, const Tensor& ids, SymInt table_size);

/// Reduces the [ids, width] `rows` that were looked up for `ids` to [bags, width]. Bag i starts at `offsets[i]`, and
/// the last offset only ends a bag. `mode` is "sum", "mean" or "max". Rows of `padding_index` do not count, and an
/// empty bag gives zeros.
Tensor reduce_bags(const Tensor& rows, const Tensor& ids, const Tensor& offsets, std::string_view mode = "mean",
                   std::optional<int64_t> padding_index = {});

/// `reduce_bags` of the `embedding` of a vector of ids, without a copy of the rows. A sum may weight each of its rows.
Tensor embedding_bag(const Tensor& ids, const Tensor& weight, const Tensor& offsets, std::string_view mode = "mean",
                     const Tensor& per_sample_weights = {}, std::optional<int64_t> padding_index = {},
                     bool sparse = false);

}  // namespace pullback
