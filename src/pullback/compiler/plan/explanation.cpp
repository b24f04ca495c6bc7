#include "pullback/compiler/plan/explanation.h"

#include <fmt/core.h>

namespace pullback {

int64_t ExplainedGraph::saved_bytes() const {
  int64_t total = 0;
  for (const auto& [value, bytes] : saved) total += bytes;
  return total;
}

std::string Explanation::summary() const {
  std::string text;
  for (size_t i = 0; i < graphs.size(); ++i) {
    const ExplainedGraph& graph = graphs[i];
    const std::string where = graph.line.empty() ? "" : " at " + graph.line;
    text += fmt::format(
        "Graph {} ({}): {} ops, {} generated kernels, {} bytes saved\n", i, graph.is_backward ? "backward" : "forward",
        graph.op_count, graph.kernels.size(), graph.saved_bytes());
    if (!graph.recompilation.empty()) text += fmt::format("  compiled{}: {}\n", where, graph.recompilation);
    if (!graph.break_reason.empty()) text += fmt::format("  graph break{}: {}\n", where, graph.break_reason);
    for (const auto& [value, bytes] : graph.saved) text += fmt::format("  saved {} ({} bytes)\n", value, bytes);
    for (const std::string& size : graph.saved_sizes) text += fmt::format("  saved the size {}\n", size);
    for (const auto& [node, bytes] : graph.recomputed) text += fmt::format("  recomputed {} ({} bytes)\n", node, bytes);
  }
  return text;
}

std::string to_string(const Explanation& explanation) {
  std::string text = explanation.summary();
  for (size_t i = 0; i < explanation.graphs.size(); ++i) {
    const ExplainedGraph& graph = explanation.graphs[i];
    for (const auto& [pass, program] : graph.stages) {
      if (!program.empty()) text += fmt::format("\n# Graph {} after {}\n{}", i, pass, program);
    }
    for (size_t k = 0; k < graph.kernels.size(); ++k)
      text += fmt::format("\n# Graph {}, kernel {}\n{}", i, k, graph.kernels[k]);
  }
  return text;
}

}  // namespace pullback
