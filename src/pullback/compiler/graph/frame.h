// The interpreter: the memory of one run of a graph, and nodes run by their ops' own kernels.
#pragma once

#include "pullback/compiler/graph/graph.h"

namespace pullback::graph {

using detail::Storage;

/// Where the elements of a value are. The offsets of its views count from `offset`.
struct Memory {
  Ref<Storage> storage;
  int64_t offset = 0;

  Tensor tensor(const Geometry& view, DType dtype) const;
  /// `dtype` is that of the value, so for a complex view it is that of the parts.
  Tensor tensor(const View& view, DType dtype) const;
};

/// A node's inputs as tensors. `memory_of(value)` is asked for those that are neither scalars nor prototypes.
SmallVector<Tensor, 6> operands_of(const Graph& graph, const Node& node, std::span<const Scalar> scalars,
                                   FunctionRef<const Memory&(ValueId)> memory_of);

class Frame {
 public:
  /// Takes the inputs, so that each can be freed once it has been read.
  /// `input_values` is the value of each.
  Frame(const Graph& graph, std::span<const ValueId> input_values, std::span<Memory> inputs,
        std::span<const Scalar> scalars);

  Memory& memory(ValueId value) { return memories_[graph_.values[value].memory]; }
  /// The same, for the first value of a memory.
  Memory& slot(ValueId memory) { return memories_[memory]; }
  const Scalar& scalar(int32_t place) const { return scalars_[place]; }

  /// Allocates those of the node's results that have no memory yet, and calls its kernel.
  void run(const Node& node);
  /// Starts a node whose op has a `start` rule, and returns a function that waits for its end.
  std::function<void()> start(const Node& node);

 private:
  const Graph& graph_;
  SmallVector<Memory, 64> memories_;
  std::span<const Scalar> scalars_;
};

}  // namespace pullback::graph
