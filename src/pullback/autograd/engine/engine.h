// Backward passes. They run on the calling thread, without recursion, and may be nested.
//
// A pass first makes a `Traversal`, which lists the nodes that lead to a wanted gradient and the edges of each that
// matter. It then runs those nodes from the newest to the oldest, and `gradient_check.h` checks every gradient that
// they return. All of a pass's state is in the pass and none is in the graph, so passes may nest, or share a graph
// between threads.
#pragma once

#include <functional>

#include "pullback/autograd/node.h"

namespace pullback::autograd {

struct BackwardOptions {
  std::optional<bool> retain_graph;  ///< Keep the saved tensors for another pass. Defaults to `create_graph`.
  bool create_graph = false;         ///< Record the pass, so that its results can be differentiated.
};

// `seeds` are the gradients of the outputs. An output with one element needs none: leave the list empty, or that entry
// undefined.

/// Adds to the `grad` of every leaf that the outputs depend on, or only of `inputs` if there are any.
void backward(TensorList outputs, TensorList seeds = {}, TensorList inputs = {}, BackwardOptions options = {});

/// Returns the gradient of each input, undefined where the outputs do not depend on it, and changes no leaf's `grad`.
Tensors grad(TensorList outputs, TensorList inputs, TensorList seeds = {}, BackwardOptions options = {});

// `backward` and `grad` for callers that hold edges, which keep no tensor alive, in place of tensors.
void backward_from(ListRef<Edge> outputs, TensorList seeds, ListRef<Edge> inputs, BackwardOptions options = {});
Tensors grad_between(ListRef<Edge> outputs, ListRef<Edge> inputs, TensorList seeds, BackwardOptions options = {});

namespace detail {

/// The seed to pass for an output. A subclass's missing seed is made from the output, so that it has the same class.
Tensor seed_for(const Tensor& output, const Tensor& seed);

}  // namespace detail

/// A running backward pass, as hooks and custom functions see it.
class BackwardPass {
 public:
  /// The innermost pass on this thread, or null.
  static BackwardPass* current();

  /// The pass within which this one runs, or null. A re-entrant checkpoint, for example, runs a nested pass.
  virtual BackwardPass* outer() const = 0;
  BackwardPass& outermost() { return outer() != nullptr ? outer()->outermost() : *this; }

  virtual uint64_t id() const = 0;
  /// Whether only the gradients of chosen inputs are wanted.
  virtual bool has_targets() const = 0;
  /// Whether the pass will add to this leaf's `grad` if it reaches the leaf.
  virtual bool accumulates_into(const Tensor& leaf) const = 0;
  virtual bool creates_graph() const = 0;
  /// Whether this pass gets as far as the node with that sequence number, which need not be alive.
  virtual bool reaches(uint64_t sequence) const = 0;

  /// Runs `callback` once every node has run.
  virtual void queue_callback(std::function<void()> callback) = 0;
  /// Runs `callback` after all nodes whose sequence number is at least `sequence`, and before any older node. The
  /// leaves that waited only for those nodes have their gradients by then. Callbacks that are due together run in
  /// descending order of `sequence`, and then in the order in which they were queued.
  virtual void queue_milestone(uint64_t sequence, std::function<void()> callback) = 0;

 protected:
  ~BackwardPass() = default;
};

namespace detail {

/// Sees each leaf just before a backward pass of this thread adds to its `grad`.
class AccumulationObserver {
 public:
  virtual void before_accumulation(const Tensor& leaf, const Node& accumulator, const BackwardPass& pass) = 0;

 protected:
  ~AccumulationObserver() = default;
};

extern constinit thread_local AccumulationObserver* accumulation_observer;

}  // namespace detail

}  // namespace pullback::autograd
