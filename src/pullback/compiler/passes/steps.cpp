#include "pullback/compiler/passes/steps.h"

#include <fmt/format.h>

namespace pullback::graph {

Steps unfused(const Graph& graph) {
  Steps steps(graph.nodes.size());
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) steps[id].node = id;
  return steps;
}

std::string describe(const Graph& graph, const Steps& steps) {
  std::string text;
  for (const Step& step : steps) {
    for (const Allocation& allocation : step.allocations) {
      if (allocation.donor != kNone)
        text += fmt::format("v{} takes the memory of v{}\n", allocation.memory, allocation.donor);
    }
    if (step.phase != Step::Phase::whole) text += step.phase == Step::Phase::start ? "start " : "await ";
    if (step.node != kNone) text += describe(graph, graph.nodes[step.node]) + "\n";
    if (step.is_generated()) {
      text += fmt::format("{} over [{}]\n", step.product ? "epilogue" : "loop", fmt::join(step.loop->extents, ", "));
      for (const Member& member : step.loop->members) {
        text +=
            fmt::format("  {}{}\n", describe(graph, graph.nodes[member.node]), member.stored ? "" : "  # not stored");
      }
    }
    if (!step.releases.empty()) text += fmt::format("free v{}\n", fmt::join(step.releases, ", v"));
  }
  return text;
}

}  // namespace pullback::graph
