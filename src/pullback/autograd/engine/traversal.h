// Which nodes a backward pass visits, and for which of their edges.
#pragma once

#include <vector>

#include "pullback/autograd/node.h"

namespace pullback::autograd::detail {

/// A pass keeps its state here and not in the nodes, so passes over one graph may nest or run on several threads.
class Traversal {
 public:
  static constexpr uint32_t kNone = UINT32_MAX;

  struct Step {
    Node* node;
    uint32_t first_edge = 0;  ///< The index of the node's first edge in `destinations`.
    uint32_t waiting = 0;     ///< How many gradients have yet to arrive.
    bool runs = false;
    bool is_target = false;
    bool started = false;  ///< Whether any gradient has arrived.
    SmallVector<Tensor, 1> grads = {};
  };

  /// Without targets, every node below the roots runs. With targets, only the nodes that lead to one run. A target that
  /// is an accumulator also runs if `accumulate` is set.
  Traversal(ListRef<Edge> roots, ListRef<Edge> targets, bool accumulate);

  /// The step that takes the gradient of an edge's value, or `kNone` if nothing needs it.
  uint32_t destination_of(const Edge& edge) const;
  /// The step of the node with that sequence number, or `kNone`.
  uint32_t step_of(uint64_t sequence) const { return buckets_[bucket_of(sequence)]; }

  bool has_targets() const { return !targets_.empty(); }

  pullback::detail::CaptureSite* site = nullptr;  ///< The site of the first node found that compiled code made.
  bool has_calls = false;                         ///< Whether any node belongs to a `ForwardCall`.
  std::vector<Step> steps;
  std::vector<uint32_t> destinations;  ///< `destination_of` each edge of each step.

 private:
  size_t bucket_of(uint64_t sequence) const;
  uint32_t find_or_add(Node* node);
  uint32_t if_needed(uint32_t step, const Edge& edge) const;

  std::vector<uint32_t> buckets_;                          ///< An open-addressing index of `steps`, at most half full.
  std::vector<std::pair<const Node*, uint32_t>> targets_;  ///< Sorted.
};

}  // namespace pullback::autograd::detail
