// Averages sparse gradients by exchanging their entries.
#pragma once

#include "pullback/core/tensor.h"
#include "pullback/distributed/collectives/group.h"

namespace pullback::distributed::detail {

/// Averages the `grad` of each parameter for which no rank has a dense one, and returns which those are. The sparse
/// gradients of the others are made dense.
std::vector<bool> average_sparse_gradients(TensorList parameters, Group group);

}  // namespace pullback::distributed::detail
