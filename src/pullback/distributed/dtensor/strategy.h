// Chooses how an op runs on a mesh.
#pragma once

#include "pullback/distributed/dtensor/axis_labels.h"
#include "pullback/distributed/dtensor/placement.h"

namespace pullback::distributed::detail {

/// If the operands have the `operands` placements, running the op on their local parts gives the local parts of results
/// with the `results` placements.
struct Strategy {
  SmallVector<Placements, 3> operands;
  SmallVector<Placements, 1> results;
};

/// For each dim of the mesh, picks the option that moves the fewest bytes: replicating all operands, sharding the axes
/// with one label, or passing partial terms through an op that is linear in them. Every rank makes the same choice.
Strategy choose_strategy(const Call& call, ListRef<Shape> result_shapes, const AxisLabels& labels, const Mesh& mesh);

}  // namespace pullback::distributed::detail
