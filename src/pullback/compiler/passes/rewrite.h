// Passes that change a graph's nodes. Existing values keep their ids.
#pragma once

#include "pullback/compiler/graph/graph.h"

namespace pullback::graph {

/// Turns joins and fills into copies, which loops can fuse.
void decompose(Graph& graph);

/// Lets formulas and copies read a scalar in place of a tensor that is filled with it.
void forward_scalars(Graph& graph);

/// Removes the nodes that no escaping value depends on, except those that can fail.
void remove_dead_nodes(Graph& graph);

}  // namespace pullback::graph
