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

}  // namespace pullback
