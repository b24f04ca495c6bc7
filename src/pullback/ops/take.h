// Ops that pick, replace or repeat elements, spelled otherwise than as subscripts.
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
/// Repeats each slice along `axis`, or each element of the flattened tensor, `count` times in a row.
Tensor repeat_interleave(const Tensor& input, SymInt count, std::optional<int64_t> axis = {});

}  // namespace pullback
