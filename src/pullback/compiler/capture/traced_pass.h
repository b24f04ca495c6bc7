// The pullbacks of a backward pass, traced once on placeholders so that later passes need not run their nodes.
#pragma once

#include "pullback/compiler/capture/saved_values.h"
#include "pullback/compiler/plan/trace.h"
#include "pullback/core/dispatch/recorder.h"

namespace pullback::capture {

/// Where a traced pass gets a saved tensor or a seed: from `values`, which may have to recompute it, or as `elements`.
struct PassOperand {
  SavedValues* values = nullptr;
  size_t index = 0;  ///< Which of the saved views of `values` it is.
  Elements elements = {};
  Tensor tensor = {};  ///< Keeps the elements alive, if nothing else does. It is also set for a plain number.
};

struct TracedPass {
  struct Input {
    uint32_t operand;
    ValueId kept;    ///< Which value of the operand's `values` it is, or `kNone` for the operand's `elements`.
    int64_t origin;  ///< Where the trace's offsets count from, relative to the tensor's first element.
  };
  /// Memory that the pass makes and returns.
  struct Made {
    ValueId rank;  ///< Among the values that the trace makes.
    size_t bytes;
  };
  struct Result {
    int32_t made = graph::kNone;  ///< `kNone` for an undefined gradient.
    Geometry geometry = {};
    DType dtype{};
  };

  std::shared_ptr<const Trace> trace;  ///< It also holds the recomputation of the saved tensors.
  std::vector<Scalar> scalars;
  std::vector<Input> inputs;
  std::vector<Made> made;
  std::vector<Result> results;
};

/// A traced pass, with what takes the place of its inputs this time.
struct BoundPass {
  std::shared_ptr<const TracedPass> traced;
  std::vector<PassOperand> operands;     ///< They own what the inputs borrow.
  SmallVector<SavedValues*, 4> sources;  ///< The distinct `values` of the operands.
  SmallVector<Elements, 32> inputs;
};

/// `operands` are the pass's saved tensors, and then its seeds. Returns nothing if a pullback throws, reads a value,
/// or has an operand or a result that a trace cannot hold.
std::optional<TracedPass> trace_pass(const autograd::detail::PlainPass& pass, std::span<const PassOperand> operands,
                                     detail::CaptureSite& site);

}  // namespace pullback::capture
