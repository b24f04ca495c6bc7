// Chooses what a forward graph keeps for its backward pass, and what that pass computes again.
#pragma once

#include "pullback/graph/graph.h"
#include "pullback/graph/partitioner.h"

namespace pullback::graph {

/// The values that cross from the forward pass to the backward pass, and the nodes that lead from them to
/// `Graph::saved`. Both are in ascending order.
struct Cut {
  std::vector<ValueId> kept;
  std::vector<NodeId> recomputed;
};

int64_t kept_bytes(const Graph& graph, const Cut& cut);

/// A `budget` below 1 lets `min_cut` recompute any op. It then keeps at most that share of the bytes between the least
/// possible and those that it keeps at 1, for little recomputation.
///
/// The user may write to an input or a result after the forward pass, which costs a copy if something is recomputed
/// from it. So one is kept just if backward itself reads it; below a budget of 1, any input may be.
Cut partition(const Graph& graph, Partitioner partitioner, double budget = 1);

}  // namespace pullback::graph
