// A backward pass as a pure function of its seeds and saved tensors.
#pragma once

#include "pullback/autograd/engine/traversal.h"

namespace pullback::autograd::detail {

/// A pass in which only built-in pullbacks run, on dense CPU tensors, and which nothing observes: it has no hook,
/// custom function, mode or transform. Two such passes with the same description call the same ops, so the compiler
/// traces the first, and afterwards runs no node.
class PlainPass {
 public:
  /// Returns nothing if the pass is not plain. The result borrows its arguments.
  static std::optional<PlainPass> of(const Traversal& traversal, ListRef<Edge> roots, bool accumulate);

  /// The steps at which gradients leave the pass: the accumulators that run, or else the targets.
  const std::vector<uint32_t>& ends() const { return ends_; }

  /// Appends all that decides which ops the pass calls, except the layouts of its seeds and saved tensors.
  void describe(std::vector<int64_t>& words) const;

  /// The tensors that the pass's nodes have saved.
  const std::vector<const SavedTensor*>& saved() const { return saved_; }

  /// Calls the pullbacks in the engine's order, with `saved(index)` in place of each saved tensor, and changes no node.
  /// Returns the gradient, perhaps undefined, of each output of each end.
  Tensors run(TensorList seeds, FunctionRef<Tensor(size_t)> saved) const;

 private:
  struct Pulled {
    uint32_t step;
    uint32_t first_saved;
  };

  PlainPass(const Traversal& traversal, ListRef<Edge> roots) : traversal_(traversal), roots_(roots) {}

  const Traversal& traversal_;
  ListRef<Edge> roots_;
  std::vector<Pulled> pulled_;  ///< The steps whose pullbacks run.
  std::vector<uint32_t> ends_;
  std::vector<const SavedTensor*> saved_;
};

}  // namespace pullback::autograd::detail
