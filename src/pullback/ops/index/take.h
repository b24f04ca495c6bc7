// `take`, `put`, and the `masked_*` and `index_*` ops that pick or replace elements.
#pragma once

#include "pullback/core/tensor.h"

namespace pullback {

/// `gather`, where the two broadcast along the other axes. Without an axis, both are flattened.
Tensor take_along_dim(const Tensor& input, const Tensor& positions, std::optional<int64_t> axis = {});
/// A vector of the elements where the mask holds.
Tensor masked_select(const Tensor& input, const Tensor& mask);
/// A copy of `input` in which the places where the mask holds take the elements of `source` in turn.
Tensor masked_scatter(const Tensor& input, const Tensor& mask, const Tensor& source);
/// Copies of `input` with the slices at `positions` replaced.
Tensor index_fill(const Tensor& input, int64_t axis, const Tensor& positions, const Operand& value);
Tensor index_copy(const Tensor& input, int64_t axis, const Tensor& positions, const Tensor& source);

/// The elements at `positions` of the flattened input.
Tensor take(const Tensor& input, const Tensor& positions);
/// A copy of `input` with `source` written, or added, where `take` would read.
Tensor put(const Tensor& input, const Tensor& positions, const Tensor& source, bool accumulate = false);
Tensor argwhere(const Tensor& input);
/// `nonzero`, cut or padded to `count` rows.
Tensor nonzero_static(const Tensor& input, SymInt count, int64_t filler = -1);
/// The coordinates of flat positions, as a tensor for each axis.
Tensors unravel_index(const Tensor& positions, IntList shape);
/// One row for each way to choose `length` elements of a vector.
Tensor combinations(const Tensor& input, int64_t length = 2, bool with_replacement = false);

}  // namespace pullback
