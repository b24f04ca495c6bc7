// Looks up the rows of a table.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

/// The rows of `weight` that `ids` name. The row `padding_index` gets no gradient. With `sparse`, the gradient is a
/// sparse tensor of the rows that were used.
Tensor embedding(const Tensor& ids, const Tensor& weight, std::optional<int64_t> padding_index = {},
                 bool sparse = false);

namespace detail {

/// Defined by `sparse`: a sparse tensor of `shape` in which row `rows[i]` holds `values[i]`.
Tensor sparse_rows(const Tensor& rows, const Tensor& values, ShapeRef shape);

}  // namespace detail
}  // namespace pullback
