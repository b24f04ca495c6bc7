// Layers whose weights are cut across the ranks of a mesh with one dim.
//
// A weight that has been made a DTensor needs nothing more, as every op works on it. These functions are the borders of
// a region that works on local tensors: a column-parallel product, whatever acts on each column alone, and a
// row-parallel product, with one all-reduce in each direction.
#pragma once

#include "pullback/distributed/dtensor/dtensor.h"

namespace pullback::distributed {

/// Returns a DTensor with the placement `wanted`. `input` is a DTensor, or a local tensor with the placement `given`.
/// For a local tensor the ranks exchange the sizes of their shards, unless the last axis is the sharded one and its
/// global `width` is given.
Tensor enter_region(const Tensor& input, const Mesh& mesh, Placement given, Placement wanted,
                    std::optional<int64_t> width = {});

// The same borders for a region whose weights are plain tensors, which the ranks may share unevenly.

/// The identity, for a value that all ranks have and that each applies to its own part of the weights. The backward
/// pass sums the ranks' gradients.
Tensor replicate_in_region(const Tensor& value, const Mesh& mesh);

/// The sum of each rank's `term`. The backward pass gives each rank the gradient of the sum.
Tensor sum_over_region(const Tensor& term, const Mesh& mesh);

/// `linear` with a weight that is `Shard(0)`: from a replicated input to this rank's columns of the result.
Tensor column_parallel_linear(const Tensor& input, const Tensor& weight, const Tensor& bias = {});
/// `linear` with a weight that is `Shard(1)`: from this rank's columns of the input to the replicated result.
Tensor row_parallel_linear(const Tensor& input, const Tensor& weight, const Tensor& bias = {});

/// `embedding` of plain, replicated ids in a table that is `Shard(0)`, as a partial DTensor. Neither the table nor its
/// gradient is ever gathered.
Tensor row_parallel_embedding(const Tensor& ids, const Tensor& table, std::optional<int64_t> padding_index = {});

}  // namespace pullback::distributed
