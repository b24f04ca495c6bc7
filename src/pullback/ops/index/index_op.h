// The primitives behind indexing, for the ops that build on them.
#pragma once

#include "pullback/core/op/op_builder.h"

namespace pullback::detail {

/// Its arguments are (input, indices, first indexed axis, whether negative indices count from the end).
extern const Op index_op;

/// `_index_put(input, indices, first, from_end, values, accumulate)`, for the compiler.
const Op& index_put_primitive();

/// An op with the shape rule and the kernel of `index_op`. Its signature starts with the same four parameters.
OpBuilder index_reader(std::string_view name, std::string_view signature);

/// The batching rule of `_index` and `_index_put`: it moves the batch next to the indexed axes, and indexes it with
/// 0, 1, ...
Tensors batch_indexed(const BatchedCall& b);

/// A copy of `input` in which each element is the extreme of itself and the values that `scatter` sends to it. `source`
/// has the shape of the index. The result has no history.
Tensor scatter_extremes(const Tensor& input, int64_t axis, const Tensor& index, const Tensor& source, bool largest);

}  // namespace pullback::detail
