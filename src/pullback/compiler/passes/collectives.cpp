// Lets other steps run while a collective is under way.
#include "pullback/compiler/passes/steps.h"

namespace pullback::graph {
namespace {

/// Whether a step has to wait for the end of a collective that was started before it.
bool must_wait(const Graph& graph, const Step& step, const Node& collective) {
  const auto lies_in = [&](const std::vector<View>& views, ValueId value) {
    return std::ranges::any_of(views, [&](const View& view) {
      return view.value != kNone && graph.values[view.value].memory == graph.values[value].memory;
    });
  };
  bool waits = false;
  step.for_each_node([&](NodeId id) {
    const Node& node = graph.nodes[id];
    // If the collective fails, nothing after it may have had an effect.
    waits |= graph.writes_input(node) || (node.can_fail() && node.op->start == nullptr);
    graph.for_each_needed(node, [&](ValueId value) { waits |= lies_in(collective.results, value); });
    for (const View& result : node.results) waits |= result.value != kNone && lies_in(collective.inputs, result.value);
  });
  return waits;
}

}  // namespace

void overlap_collectives(const Graph& graph, Steps& steps) {
  Steps ordered;
  std::vector<NodeId> under_way;
  // Collectives end in the order in which they have started.
  const auto await_first = [&](size_t count) {
    for (size_t i = 0; i < count; ++i) {
      if (ordered.back().node == under_way[i]) {
        ordered.back().phase = Step::Phase::whole;
      } else {
        ordered.push_back({.node = under_way[i], .phase = Step::Phase::await});
      }
    }
    under_way.erase(under_way.begin(), under_way.begin() + static_cast<ptrdiff_t>(count));
  };
  for (Step& step : steps) {
    size_t needed = under_way.size();
    while (needed > 0 && !must_wait(graph, step, graph.nodes[under_way[needed - 1]])) --needed;
    await_first(needed);
    if (step.node != kNone && graph.nodes[step.node].op->start != nullptr) {
      step.phase = Step::Phase::start;
      under_way.push_back(step.node);
    }
    ordered.push_back(std::move(step));
  }
  await_first(under_way.size());
  steps = std::move(ordered);
}

}  // namespace pullback::graph
