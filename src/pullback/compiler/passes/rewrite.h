// Passes that change a graph's nodes. Existing values keep their ids.
#pragma once

#include "pullback/compiler/graph/graph.h"

namespace pullback::graph {

/// Computes only once what several nodes compute alike, and reads a value in place of its copy. It leaves a value alone
/// if the program could tell, by writing to it or to its twin.
void merge_common_values(Graph& graph);

/// Turns joins and fills into copies, which loops can fuse, and an update of many tensors into one for each large
/// tensor, which `schedule` can move.
void decompose(Graph& graph);

/// Lets formulas and copies read a scalar in place of a tensor that is filled with it.
void forward_scalars(Graph& graph);

/// Removes the nodes that no escaping or saved value depends on, except those that can fail.
void remove_dead_nodes(Graph& graph);

/// Moves each write to an input, and each collective, up to where its operands are complete, along with the cheap nodes
/// that serve only it. So a gradient is used, and can be freed, while the rest of the backward pass is yet to run.
void schedule(Graph& graph);

// These may change the last bits of a sum.

/// Scatters straight into a sum, in place of scattering into zeros and adding those. The gradient of a tied embedding
/// then needs no second table.
void accumulate_scatters(Graph& graph);
/// Makes one product of those that share an operand, where that saves more than it costs to join the others.
/// Products that cannot be merged, as in a recurrence, at least share the transposing of their weight.
void merge_products(Graph& graph);
/// Lets a product add its result to a sum that would be overwritten anyway, such as a gradient.
void accumulate_products(Graph& graph);
/// Lets a float32 product read a right operand of halves in place of its float32 copy, and widen it block by block.
void widen_in_products(Graph& graph);

}  // namespace pullback::graph
