// Rewrites a graph by a list of rules, each of which is a pattern and what to do where it matches.
#pragma once

#include <span>

#include "pullback/compiler/graph/graph.h"
#include "pullback/compiler/passes/pattern.h"

namespace pullback::graph {

/// A graph in the middle of a pass. Its nodes keep their ids until the pass ends.
///
/// To the matcher, an operand is a view and a call is a node. A pattern names a node by its form: "add", "fill",
/// "join", "product", "scatter", "head_loss" or "update". It sees a view as made by a node only if the view is that
/// node's whole result.
class Rewriter final : public Expressions {
 public:
  explicit Rewriter(Graph& graph);

  Graph& graph() const { return graph_; }
  const View& view(int32_t operand) const;
  NodeId producer(ValueId value) const { return producers_[value]; }
  /// How many operands of nodes read the value or overwrite it. Escaping counts as one more.
  int32_t use_count(ValueId value) const { return use_counts_[value]; }
  /// The node that overwrites the value, or `kNone`.
  NodeId overwriter(ValueId value) const { return overwriters_[value]; }

  /// Puts any number of nodes in the place of one. No later rule of the pass matches them.
  void replace(NodeId node, std::vector<Node> nodes) { replacements_[node] = std::move(nodes); }
  bool is_replaced(NodeId node) const { return replacements_[node].has_value(); }

  int32_t maker(int32_t operand) const override;
  bool is_named(int32_t call, std::string_view name) const override;
  SmallVector<int32_t, 4> operands(int32_t call) const override;
  bool are_same(int32_t operand, int32_t other) const override { return view(operand) == view(other); }

  struct Rule {
    Pattern pattern;
    /// Returns false, having changed nothing, if the rule does not apply after all. `match.calls[0]` is the node.
    bool (*apply)(Rewriter&, const Match&);
  };
  /// Applies to each node, in order, the first rule that fits. Then it ends the pass.
  void apply(std::span<const Rule> rules) &&;

 private:
  Graph& graph_;
  std::vector<NodeId> producers_;
  std::vector<int32_t> use_counts_;
  std::vector<NodeId> overwriters_;
  /// Each node has a run of operands: its first result, and then its inputs.
  std::vector<int32_t> first_operands_;
  std::vector<NodeId> owners_;
  std::vector<std::optional<std::vector<Node>>> replacements_;
};

/// A node that copies `source` to `target`, with broadcasting and conversion.
Node copy_node(View source, const View& target);

}  // namespace pullback::graph
