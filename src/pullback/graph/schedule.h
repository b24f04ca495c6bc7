// A graph as the steps that run it: eager kernels, products and fused loops, with the memory that each takes and frees.
#pragma once

#include "pullback/graph/loop.h"

namespace pullback::graph {

/// A float32 product of two matrices, whose result is contiguous.
struct MatrixProduct {
  int64_t m;
  int64_t n;
  int64_t k;
  Access a;
  Access b;
  std::optional<Access> bias;
  ValueId result;
};

struct Allocation {
  ValueId memory;
  int64_t bytes;
  ValueId donor = kNone;  ///< Memory that dies in this step, and can be taken over if nothing outside shares it.
};

/// With a product, the loop is its epilogue, and has the two axes of its result.
struct Step {
  NodeId node = kNone;  ///< The product's, or the one that its own kernel runs.
  std::optional<MatrixProduct> product = {};
  std::optional<Loop> loop = {};
  std::vector<Allocation> allocations = {};  ///< Before the step.
  std::vector<ValueId> releases = {};        ///< After it.

  /// A loop of one node is left to that node's kernel, unless it is an epilogue.
  bool is_generated() const { return loop && (product || loop->members.size() > 1); }

  template <class Visit>
  void for_each_node(const Visit& visit) const {
    if (node != kNone) visit(node);
    if (!is_generated()) return;
    for (const Member& member : loop->members) visit(member.node);
  }
};

using Schedule = std::vector<Step>;

/// One step for each node, in order.
Schedule unfused(const Graph& graph);

/// Gathers nodes into loops. Nodes that can fail keep their order with writes to inputs.
Schedule fuse_loops(const Graph& graph);

/// Hands products to the matrix kernel, each with the loop after it as its epilogue where that fits.
void attach_products(const Graph& graph, Schedule& schedule);

/// Decides which results are stored, when their memory is taken and freed, and where it is reused in place.
void plan_memory(const Graph& graph, Schedule& schedule);

std::string describe(const Graph& graph, const Schedule& schedule);

}  // namespace pullback::graph
