// Orders the nodes so that updates and collectives come as early as they can.
#include <numeric>

#include "pullback/compiler/passes/rewrite.h"

namespace pullback::graph {
namespace {

using Neighbours = std::vector<SmallVector<NodeId, 4>>;

/// For each node, those that must run before it.
Neighbours predecessors_of(const Graph& graph) {
  Neighbours predecessors(graph.nodes.size()), writers(graph.values.size()), readers(graph.values.size());
  SmallVector<NodeId, 4> input_writers;
  NodeId last_fallible = kNone;
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    const Node& node = graph.nodes[id];
    SmallVector<NodeId, 4>& before = predecessors[id];
    const auto add_all = [&](const SmallVector<NodeId, 4>& others) { before.append(others.begin(), others.end()); };
    for (const View& result : node.results) {
      if (result.value == kNone) continue;
      if (const ValueId previous = graph.values[result.value].previous; previous != kNone) add_all(readers[previous]);
    }
    graph.for_each_needed(node, [&](ValueId value) {
      add_all(writers[value]);
      readers[value].push_back(id);
    });
    for (const View& result : node.results) {
      if (result.value != kNone) writers[result.value].push_back(id);
    }
    // A failure must leave the inputs as it would in eager mode.
    const bool writes_input = graph.writes_input(node);
    if ((writes_input || node.can_fail()) && last_fallible != kNone) before.push_back(last_fallible);
    if (node.can_fail()) {
      add_all(std::exchange(input_writers, {}));
      last_fallible = id;
    } else if (writes_input) {
      input_writers.push_back(id);
    }
  }
  return predecessors;
}

bool is_light(const Node& node) {
  const KernelForm::Kind kind = node.form.kind;
  return !node.can_fail() && (kind == KernelForm::formula || kind == KernelForm::convert || kind == KernelForm::reduce);
}

}  // namespace

// Each node gets a slot, and the nodes are sorted by slot and then by their old order. A node that stays keeps its id
// as its slot.
void schedule(Graph& graph) {
  const auto count = static_cast<NodeId>(graph.nodes.size());
  const auto is_urgent = [&](const Node& node) { return node.op->start != nullptr || graph.writes_input(node); };
  if (std::ranges::none_of(graph.nodes, is_urgent)) return;
  const Neighbours predecessors = predecessors_of(graph);

  std::vector<bool> moves(count), has_users(count), serves_others(count);
  for (NodeId id = count; id-- > 0;) {
    const Node& node = graph.nodes[id];
    moves[id] = is_urgent(node) || (is_light(node) && has_users[id] && !serves_others[id]);
    for (const NodeId earlier : predecessors[id]) {
      has_users[earlier] = true;
      serves_others[earlier] = serves_others[earlier] || !moves[id];
    }
  }

  std::vector<NodeId> slots(count, kNone);
  for (NodeId id = 0; id < count; ++id) {
    for (const NodeId earlier : predecessors[id]) slots[id] = std::max(slots[id], slots[earlier]);
    if (!moves[id]) slots[id] = id;
  }
  // A node that reads only inputs frees nothing by running early, so it goes down again to the first node that needs
  // it.
  std::vector<NodeId> first_use(count, count);
  for (NodeId id = count; id-- > 0;) {
    const auto is_made = [&](const View& input) {
      return input.value != kNone && graph.memory_of(input.value).kind == Value::Kind::made;
    };
    if (moves[id] && is_light(graph.nodes[id]) && std::ranges::none_of(graph.nodes[id].inputs, is_made))
      slots[id] = std::min(first_use[id], id);
    for (const NodeId earlier : predecessors[id]) first_use[earlier] = std::min(first_use[earlier], slots[id]);
  }

  std::vector<NodeId> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](NodeId id) { return slots[id]; });
  std::vector<Node> nodes;
  nodes.reserve(count);
  for (const NodeId id : order) nodes.push_back(std::move(graph.nodes[id]));
  graph.nodes = std::move(nodes);
}

}  // namespace pullback::graph
