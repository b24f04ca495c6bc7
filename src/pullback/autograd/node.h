// A node of the backward graph.
//
// `autograd/` records the backward graph, also called the tape, and walks it. When an op runs on tensors that require
// gradients, the layer in `layer.cpp` makes a `Node` for it. The node has an edge to the node of each input, and a
// `SavedTensor` for each value that a wanted pullback reads. A leaf's edge ends in an `Accumulator`. `history.h` keeps
// the graph right when a view is written in place. A node runs for a mask of its edges, which is how `inputs=` and the
// split backward pass skip work.
//
// The subfolders build on that graph:
//   engine/        Runs backward passes, and checks each gradient.
//   function/      Custom functions.
//   forward_mode/  Tangents.
//   checkpoint/    Activation checkpointing.
//
// The folder calls ops like any other client, and knows the compiler only through `core/dispatch/recorder.h`.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "pullback/autograd/forward_call.h"
#include "pullback/autograd/saved_tensor.h"
#include "pullback/core/dispatch/recorder.h"

namespace pullback::autograd {

class FunctionContext;

using Edges = SmallVector<Edge, 2>;

/// For each edge of a node, whether this backward pass needs its gradient.
using EdgeMask = ListRef<bool>;

struct Hook {
  enum class Moment : uint8_t {
    gradient,     ///< The gradient of one output is complete. `values` is that gradient.
    before_node,  ///< `values` are the gradients that the node is about to receive.
    after_node,   ///< `values` are the gradients that the node made from `received`.
    accumulated,  ///< `values` is the leaf, whose `grad` has been updated.
  };

  Moment moment;
  uint32_t output = 0;
  /// Returns replacements for the values, or none to keep them. Null once the hook has been removed.
  std::function<Tensors(TensorList values, TensorList received)> call;
  /// For the bindings: the Python object that `call` holds, which the cycle collector must see.
  void* host_object = nullptr;
};

namespace detail {

class OpNode;

/// The metadata of one output of a node. Every gradient that arrives for that output is checked against it.
struct ValueMeta {
  ValueMeta() = default;
  explicit ValueMeta(const Tensor& value);

  /// Zeros that stand for a missing gradient.
  Tensor zeros() const;

  Shape shape;
  DType dtype{};
  Device device{};
  Layout layout{};
  bool is_subclass = false;
};

/// Whether ops on the tensor go to a subclass that may hold its elements anywhere.
bool is_dispatching_subclass(const Tensor& tensor);

/// Members that few nodes need, allocated on first use to keep nodes small.
struct NodeExtras {
  std::vector<std::shared_ptr<Hook>> hooks;
  std::vector<std::pair<uint32_t, Ref<pullback::detail::GradSlot>>> retained;  ///< Outputs that keep their gradient.
  /// For the accumulator of a sharded parameter: the accumulators of the unsharded leaves that the model computes with
  /// in its place. Their gradients are reduced into this one.
  std::vector<Ref<Node>> unsharded_accumulators;
  std::shared_ptr<void> user_data;
  std::string forward_trace;  ///< The stack trace of the forward call, recorded in anomaly mode.
};

}  // namespace detail

/// Turns the gradients of some values (`outputs`) into those of the values they were computed from (`edges`). Edges
/// lead only to older nodes. Threads may run a node at the same time if all of them retain the graph.
class Node : public RefCounted {
 public:
  virtual std::string name() const = 0;
  virtual bool is_accumulator() const { return false; }
  /// Null unless this is the node of a built-in op.
  virtual const detail::OpNode* as_op_node() const { return nullptr; }
  /// Null unless this is the node of a custom function.
  virtual FunctionContext* context() const { return nullptr; }

  /// Returns a gradient for each edge. An undefined tensor stands for zero, both in `grads` and in the result. The
  /// gradients that are not wanted may be undefined too.
  virtual Tensors run(TensorList grads, EdgeMask wanted) = 0;

  const Edges& edges() const { return edges_; }
  /// Makes an edge lead elsewhere. The new one must lead to an older node, and no pass may be running this one.
  void redirect(size_t index, Edge edge) { edges_[index] = std::move(edge); }
  /// Orders all nodes by age.
  uint64_t sequence() const { return sequence_; }

  /// The sequence number of the next node that any thread makes.
  static uint64_t next_sequence();

  /// The innermost `ForwardCall` during which this node was made, or null.
  ForwardCall* call() const { return call_.get(); }
  /// The compiled function that made this node, or null.
  pullback::detail::CaptureSite* site() const { return site_.get(); }

  ListRef<detail::SavedTensor> saved() const { return saved_; }
  /// Frees the saved tensors. Running the node again is an error if it needs them.
  void release_saved();
  /// The memory that the saved tensors keep alive, not counting leaves'.
  size_t saved_bytes() const;

  detail::NodeExtras* extras() const { return extras_.get(); }
  detail::NodeExtras& ensure_extras();

  SmallVector<detail::ValueMeta, 1> outputs;

 protected:
  explicit Node(Edges&& edges);

  Tensor unpack_saved(size_t index, bool with_history);

  SmallVector<detail::SavedTensor, 2> saved_;

 private:
  void dispose() final;

  Edges edges_;
  uint64_t sequence_;
  Ref<pullback::detail::CaptureSite> site_;
  Ref<ForwardCall> call_;
  std::unique_ptr<detail::NodeExtras> extras_;
  Node* next_to_free_ = nullptr;
};

namespace detail {
inline const ValueMeta& meta_of(const Edge& edge) { return edge.node->outputs[edge.index]; }
}  // namespace detail

}  // namespace pullback::autograd
