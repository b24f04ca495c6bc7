// Chooses what a forward graph keeps for its backward pass, and what that pass computes again.
#pragma once

#include "pullback/compiler/graph/graph.h"
#include "pullback/compiler/passes/partitioner.h"

namespace pullback::graph {

/// The values that cross from the forward pass to the backward pass, and the nodes that lead from them to
/// `Graph::saved`. Both are in ascending order.
struct Cut {
  std::vector<ValueId> kept;
  std::vector<NodeId> recomputed;
};

int64_t kept_bytes(const Graph& graph, const Cut& cut);

/// At a `budget` of 1, `min_cut` recomputes only cheap ops. At 0 it also recomputes costly ones, such as products, and
/// keeps as few bytes as it can. It never recomputes a sum, whose last bits depend on the loop that it is fused into. A
/// budget in between is the share of the difference in bytes that may be kept, and is met with little recomputation.
///
/// The user may write to an input or a result after the forward pass, which costs a copy if something is recomputed
/// from it. So at a budget of 1, such a value is kept only if the backward pass itself reads it. Below 1, any input may
/// be kept.
Cut partition(const Graph& graph, Partitioner partitioner, double budget = 1);

}  // namespace pullback::graph
