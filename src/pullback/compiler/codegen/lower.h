// From a fused loop of the graph to the loop IR.
#pragma once

#include "pullback/compiler/codegen/loop_body.h"
#include "pullback/compiler/passes/loop.h"

namespace pullback::codegen {

/// What one of a loop body's arrays stands for. The array of a column or total sum is one task's partial result.
struct Binding {
  graph::Access access;
  graph::Role role = graph::Role::map;
  std::optional<graph::Pick> pick = {};  ///< Set for a table.
};

struct Lowered {
  LoopBody loop_body;
  std::vector<Binding> bindings;  ///< One for each array.
};

Lowered lower(const graph::Graph& graph, const graph::Loop& loop);

}  // namespace pullback::codegen
