// A graph as the steps that run it: eager kernels, products and fused loops, with the memory that each takes and frees.
//
// `passes/` turns a recorded graph into these steps, in this order. `partition.h` chooses what to keep for the backward
// pass. `rewrite.h` changes and reorders nodes, mostly by the rules of `rules.h`. `fusion.cpp` gathers nodes into the
// loops of `loop.h`, `products.cpp` attaches loops to products and convolutions, `collectives.cpp` overlaps
// communication, and `memory.cpp` plans the memory. A pass reads an op's `KernelForm`, never its name, and touches no
// tensor.
#pragma once

#include "pullback/compiler/passes/loop.h"
#include "pullback/kernels/convolution/convolution.h"

namespace pullback::graph {

/// A float32 or float64 product of two matrices, whose result is contiguous, or a convolution.
struct MatrixProduct {
  int64_t m;
  int64_t n;
  int64_t k;
  Access a;
  Access b;
  std::optional<Access> bias;
  ValueId result;
  ValueId sum = kNone;  ///< If the product accumulates, the value that it adds to, which is laid out like the result.
  /// If it is set, `a` and `b` are its dense input and weight, and each image of the result is an `m` by `n` matrix.
  std::optional<kernels::Convolution> convolution = {};
};

/// The node as a call of the matrix kernel, if it is one.
std::optional<MatrixProduct> matrix_product(const Graph& graph, const Node& node);

struct Allocation {
  ValueId memory;
  int64_t bytes;
  ValueId donor = kNone;  ///< Memory that dies in this step, and can be taken over if nothing outside shares it.
};

/// One eager kernel, matrix product or generated loop. If it has both a product and a loop, the loop is the product's
/// epilogue, and runs over the two axes of its result. For a convolution of several images, those are a third axis.
struct Step {
  /// A collective may take two steps, one that starts it and a later one that waits for its end.
  enum class Phase : uint8_t { whole, start, await };

  NodeId node = kNone;  ///< The product, or a node that its eager kernel runs; `kNone` for a generated loop alone.
  Phase phase = Phase::whole;
  std::optional<MatrixProduct> product = {};
  std::optional<Loop> loop = {};
  std::vector<Allocation> allocations = {};  ///< Allocated before the step.
  std::vector<ValueId> releases = {};        ///< Freed after the step.

  /// A step that is not generated has a `node`, and may have that node's loop for the passes to look at.
  bool is_generated() const { return loop && (product || node == kNone); }

  template <class Visit>
  void for_each_node(const Visit& visit) const {
    if (node != kNone) visit(node);
    if (!is_generated()) return;
    for (const Member& member : loop->members) visit(member.node);
  }
};

using Steps = std::vector<Step>;

/// One step for each node, in order.
Steps unfused(const Graph& graph);

/// Gathers nodes into loops. Nodes that can fail keep their order with writes to inputs. A loop of one node is left to
/// that node's kernel, unless it is so small that setting up the kernel would take most of the time. That is decided
/// only if `sizes_are_fixed`, since other sizes must need no new code.
Steps fuse_loops(const Graph& graph, bool sizes_are_fixed);

/// Hands products to the matrix kernel, each with the loop after it as its epilogue where that fits. A convolution
/// becomes a product only if it gets an epilogue.
void attach_products(const Graph& graph, Steps& steps);

/// Waits for each collective only where its result is needed.
void overlap_collectives(const Graph& graph, Steps& steps);

/// Decides which results are stored, when their memory is taken and freed, and where it is reused in place.
void plan_memory(const Graph& graph, Steps& steps);

std::string describe(const Graph& graph, const Steps& steps);

}  // namespace pullback::graph
