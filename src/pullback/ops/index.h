// Reading and writing the slices that integer tensors name.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

/// `indices` broadcast together and index consecutive axes from `first`, which their shape replaces.
Tensor index(const Tensor& input, TensorList indices, int64_t first = 0);
/// A copy of `input` with `values` written (or added) to what `index` would read.
Tensor index_put(const Tensor& input, TensorList indices, const Tensor& values, bool accumulate = false,
                 int64_t first = 0);
const Tensor& index_put_(const Tensor& input, TensorList indices, const Tensor& values, bool accumulate = false,
                         int64_t first = 0);

Tensor index_select(const Tensor& input, int64_t axis, const Tensor& positions);
Tensor index_add(const Tensor& input, int64_t axis, const Tensor& positions, const Tensor& source, Scalar alpha = 1);
Tensor flip(const Tensor& input, IntList axes);

/// The rows of `weight` that `ids` name. The row `padding_index` gets no gradient. With `sparse`, the gradient is a
/// sparse tensor of the rows that were used.
Tensor embedding(const Tensor& ids, const Tensor& weight, std::optional<int64_t> padding_index = {},
                 bool sparse = false);

/// The coordinates of the elements that are not zero, one row for each.
Tensor nonzero(const Tensor& input);

namespace detail {

/// Defined by `sparse`: a sparse tensor of `shape` in which row `rows[i]` holds `values[i]`.
Tensor sparse_rows(const Tensor& rows, const Tensor& values, ShapeRef shape);

}  // namespace detail
}  // namespace pullback
