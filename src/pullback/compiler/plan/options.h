// The settings of `compile`.
#pragma once

#include <optional>

#include "pullback/compiler/passes/partitioner.h"

namespace pullback {

struct CompileOptions {
  /// Whether machine code serves all sizes. By default it does from the time that a size is seen to change.
  std::optional<bool> dynamic;
  /// Whether reading a value that has yet to be computed is an error, instead of splitting the graph there.
  bool fullgraph = false;
  Partitioner partitioner = Partitioner::min_cut;
  /// From 0, where `min_cut` also recomputes costly ops in order to save fewer bytes, to 1, where it recomputes only
  /// cheap ops.
  double memory_budget = 1;
};

/// What all compiled functions do about a call that they have no code for.
enum class Stance : uint8_t {
  compile,
  force_eager,         ///< Nothing is captured at all.
  eager_on_recompile,  ///< The call is captured, and then runs op by op.
  fail_on_recompile,   ///< The call runs op by op, and then throws.
};

}  // namespace pullback
