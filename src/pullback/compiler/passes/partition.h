// Chooses what a forward graph keeps for its backward pass, and what that pass computes again.
#pragma once

#include "pullback/compiler/graph/graph.h"
#include "pullback/compiler/passes/partitioner.h"

namespace pullback::graph {

/// The values that the forward pass keeps for the backward pass, and the nodes that recompute `Graph::saved` from them.
/// Both lists are in ascending order.
struct Cut {
  std::vector<ValueId> kept;
  std::vector<NodeId> recomputed;
};

int64_t kept_bytes(const Graph& graph, const Cut& cut);

/// At a `budget` of 1, `min_cut` recomputes only cheap ops. At 0 it also recomputes costly ones, such as products, and
/// keeps as few bytes as it can. A budget in between allows that fraction of the difference in bytes between the two,
/// and recomputes as little as fits. A floating-point sum is never recomputed, because its last bits depend on the loop
/// that it is fused into.
///
/// The user may write to an input or a result after the forward pass, which costs a copy if something is recomputed
/// from it. So at a budget of 1, such a value is kept only if the backward pass itself reads it. Below 1, any input may
/// be kept.
///
/// `earlier` is the cut of a graph that differs only in sizes. It is returned again if it still keeps to the budget.
Cut partition(const Graph& graph, Partitioner partitioner, double budget = 1, const Cut* earlier = nullptr);

}  // namespace pullback::graph
