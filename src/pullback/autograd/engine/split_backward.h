// A backward pass in two halves. The input half computes the gradients of chosen inputs. The weight half, which runs
// later, computes all the others.
#pragma once

#include "pullback/autograd/node.h"

namespace pullback::autograd {

namespace detail {

/// What the input half leaves undone.
struct Deferred {
  /// A node that the weight half must run again, for the `edges` that lead to no input. `grads` are the gradients that
  /// the node received, after its hooks.
  struct Branch {
    Ref<Node> node;
    Tensors grads;
    SmallVector<bool, 4> edges;
  };

  std::vector<Branch> branches;
  /// Gradients that are already known, from which the weight half starts: the seeds of the outputs that depend on no
  /// input, and the gradients that custom functions returned without being asked.
  std::vector<Edge> roots;
  Tensors seeds;
};

}  // namespace detail

/// The second half of a split pass. It keeps alive only the nodes that it has to run, and their saved tensors.
class WeightHalf {
 public:
  explicit WeightHalf(detail::Deferred work) : work_(std::move(work)) {}

  /// Adds to the `grad` of each leaf that is no input, or only of `weights` if there are any. Unless it retains the
  /// graph, it cannot run again.
  void run(TensorList weights = {}, bool retain_graph = false);

 private:
  std::optional<detail::Deferred> work_;
};

struct InputHalf {
  Tensors grads;  ///< One for each input. Undefined if the input requires no gradient, or no output depends on it.
  WeightHalf rest;
};

/// Runs each node only for its edges that lead to an input, and changes no leaf's `grad`. Together the halves compute
/// each gradient once and call each hook once. If no input requires a gradient, all the work is left to the second.
InputHalf backward_input_half(ListRef<Edge> outputs, TensorList seeds, ListRef<Edge> inputs);

}  // namespace pullback::autograd
