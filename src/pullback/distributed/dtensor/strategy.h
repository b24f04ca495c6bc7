// Chooses how an op runs on a mesh.
#pragma once

#include "pullback/distributed/dtensor/axis_labels.h"
#include "pullback/distributed/dtensor/placement.h"

namespace pullback::distributed::detail {

/// If the operands lie like this, the op on their local parts gives results that lie like that.
struct Strategy {
  SmallVector<Placements, 3> operands;
  SmallVector<Placements, 1> results;
};

/// On each dim of the mesh, the way that moves the fewest bytes: replicating, cutting one label, or passing terms
/// through an op that is linear in them. Every rank makes the same choice.
Strategy choose_strategy(const Call& call, ListRef<Shape> result_shapes, const AxisLabels& labels, const Mesh& mesh);

}  // namespace pullback::distributed::detail
