// A picture of a backward graph.
#pragma once

#include <string>

#include "pullback/core/tensor.h"

namespace pullback::autograd {

struct NamedTensor {
  std::string name;
  Tensor tensor;
};

/// Graphviz text for the graph behind `outputs`. Each node shows the shapes of its values and the bytes that it has
/// saved, and arrows point the way that the forward pass went. `names` label leaves and other values.
std::string to_dot(TensorList outputs, ListRef<NamedTensor> names = {});

}  // namespace pullback::autograd
