// A backward pass in two halves: first what some inputs' gradients need, and later the rest.
#pragma once

#include "pullback/autograd/node.h"

namespace pullback::autograd {

namespace detail {

/// What the input half leaves undone.
struct Deferred {
  /// A node with edges that lead to no input. `grads` are those that it received, after its hooks.
  struct Branch {
    Ref<Node> node;
    Tensors grads;
    SmallVector<bool, 4> edges;
  };

  std::vector<Branch> branches;
  /// Gradients that are known already: of the outputs that depend on no input, and those that custom functions have
  /// returned unasked.
  std::vector<Edge> roots;
  Tensors seeds;
};

}  // namespace detail

/// Keeps alive just the nodes that it has to run, and their saved tensors.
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
  Tensors grads;  ///< For each input. Undefined if it requires none, or no output depends on it.
  WeightHalf rest;
};

/// Runs each node only for its edges that lead to an input, and changes no leaf's `grad`. Together the halves compute
/// each gradient once and call each hook once. If no input requires a gradient, all the work is left to the second.
InputHalf backward_input_half(ListRef<Edge> outputs, TensorList seeds, ListRef<Edge> inputs);

}  // namespace pullback::autograd
