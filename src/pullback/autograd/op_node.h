// The node of a built-in op.
#pragma once

#include "pullback/autograd/node.h"
#include "pullback/core/op/op.h"

namespace pullback::autograd::detail {

/// The node of a built-in op. It has an edge for each tensor argument that has a pullback, and an empty edge where such
/// an argument is None.
class OpNode final : public Node {
 public:
  /// Keeps the arguments that are not tensors, and takes the edges of those that are.
  explicit OpNode(const Call& call);

  std::string name() const override;
  const OpNode* as_op_node() const override { return this; }
  Tensors run(TensorList grads, EdgeMask wanted) override;
  /// Like `run`, with `saved(index)` in place of each saved tensor. It has no effect but that of the ops it calls.
  Tensors pull_back(TensorList grads, EdgeMask wanted, FunctionRef<Tensor(size_t)> saved) const;

  /// What the pullbacks of a call's arguments that require a gradient will read.
  static pullback::detail::Reads reads_of(const Call& call);

  /// Saves the arguments and results that `reads` names. The results must already have their history.
  void save(pullback::detail::Reads reads, Args args, TensorList results);

  // For looking at a node.
  const Op& op() const { return op_; }
  /// The tensors among these are only placeholders.
  Args args() const { return args_; }
  pullback::detail::Reads saved_reads() const { return saved_reads_; }
  /// Unpacks what was saved for one bit of `saved_reads`.
  Tensors saved_at(size_t position);

 private:
  const Op& op_;
  SmallVector<Arg, 3> args_;
  SmallVector<SymInt, 2> sizes_;  ///< Owns the elements of the integer lists in `args_`.
  pullback::detail::Reads saved_reads_;
};

}  // namespace pullback::autograd::detail
