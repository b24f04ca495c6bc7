#include "pullback/compiler/passes/partition.h"

#include <gtest/gtest.h>

#include <random>

namespace pullback::graph {
namespace {

const Op& primitive_named(std::string_view name) {
  return **std::ranges::find_if(Op::all(), [&](const Op* op) { return op->name == name && !op->is_composite(); });
}

/// Only its edges, its sizes and which of its ops are cheap mean anything.
Graph random_graph(std::mt19937& random) {
  const auto below = [&](size_t limit) { return static_cast<int32_t>(random() % limit); };
  Graph graph;
  const auto add = [&](Value::Kind kind) {
    const ValueId id = graph.add({.kind = kind, .dtype = DType::uint8, .layout = {{1 + below(9)}, {1}, 0}});
    return View{id, graph.values[id].layout};
  };
  std::vector<View> views{add(Value::Kind::input), add(Value::Kind::input)};
  for (int count = 3 + below(8); count > 0; --count) {
    const Op& op = primitive_named(below(4) == 0 ? "_softmax" : "mul");
    Node node{.op = &op, .form = op.form};
    for (int inputs = 1 + below(2); inputs > 0; --inputs) node.inputs.push_back(views[below(views.size())]);
    for (int results = below(5) == 0 ? 2 : 1; results > 0; --results)
      node.results.push_back(views.emplace_back(add(Value::Kind::made)));
    graph.nodes.push_back(std::move(node));
  }
  for (const View& view : views) {
    if (below(3) == 0) graph.saved.push_back(view);
    graph.values[view.value].escapes = view.value > 1 && below(8) == 0;
  }
  return graph;
}

/// The bytes that backward needs if it repeats the nodes in the mask, or nothing if that is not allowed.
std::optional<int64_t> bytes_if_repeating(const Graph& graph, uint32_t mask, bool any_op) {
  std::vector<bool> read(graph.values.size()), remade(graph.values.size());
  for (const View& view : graph.saved) read[view.value] = true;
  std::vector<bool> needed = read;
  for (size_t i = 0; i < graph.nodes.size(); ++i) {
    if ((mask >> i & 1U) == 0) continue;
    if (!any_op && graph.nodes[i].op->name != "mul") return std::nullopt;
    for (const View& input : graph.nodes[i].inputs) needed[input.value] = true;
    for (const View& result : graph.nodes[i].results) {
      if (read[result.value] && graph.values[result.value].escapes) return std::nullopt;
      remade[result.value] = true;
    }
  }
  int64_t bytes = 0;
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    if (!needed[id] || remade[id]) continue;
    const bool is_input = graph.values[id].kind == Value::Kind::input;
    if (!read[id] && (is_input ? !any_op : graph.values[id].escapes)) return std::nullopt;
    bytes += graph.bytes(id);
  }
  return bytes;
}

int64_t least_by_brute_force(const Graph& graph, bool any_op) {
  int64_t least = INT64_MAX;
  for (uint32_t mask = 0; mask < 1U << graph.nodes.size(); ++mask)
    least = std::min(least, bytes_if_repeating(graph, mask, any_op).value_or(least));
  return least;
}

uint32_t mask_of(const Cut& cut) {
  uint32_t mask = 0;
  for (const NodeId node : cut.recomputed) mask |= 1U << node;
  return mask;
}

TEST(Partition, MinCutMatchesBruteForce) {
  std::mt19937 random(0);
  for (int trial = 0; trial < 300; ++trial) {
    const Graph graph = random_graph(random);
    for (const bool any_op : {false, true}) {
      const Cut cut = partition(graph, Partitioner::min_cut, any_op ? 0 : 1);
      ASSERT_EQ(kept_bytes(graph, cut), least_by_brute_force(graph, any_op)) << trial;
      ASSERT_EQ(bytes_if_repeating(graph, mask_of(cut), any_op), kept_bytes(graph, cut)) << trial;
    }
  }
}

TEST(Partition, ABudgetBoundsTheBytesBetweenTheExtremes) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 100; ++trial) {
    const Graph graph = random_graph(random);
    const auto bytes = [&](double budget) { return kept_bytes(graph, partition(graph, Partitioner::min_cut, budget)); };
    EXPECT_LE(2 * bytes(0.5), bytes(0) + bytes(1)) << trial;
  }
}

TEST(Partition, SaveAllRecomputesNothing) {
  std::mt19937 random(2);
  const Graph graph = random_graph(random);
  const Cut cut = partition(graph, Partitioner::save_all);
  EXPECT_TRUE(cut.recomputed.empty());
  EXPECT_EQ(kept_bytes(graph, cut), bytes_if_repeating(graph, 0, false));
}

TEST(Verify, RefusesAReadBeforeTheWrite) {
  std::mt19937 random(3);
  Graph graph = random_graph(random);
  verify(graph);
  graph.nodes[0].inputs[0] = graph.nodes.back().results[0];
  EXPECT_THROW(verify(graph), Error);
}

}  // namespace
}  // namespace pullback::graph
