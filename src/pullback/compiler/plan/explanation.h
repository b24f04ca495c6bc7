// What the compiler did in one call.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace pullback {

/// One stretch of ops that ran as a whole.
struct ExplainedGraph {
  bool is_backward;
  size_t op_count;
  std::string break_reason;                                 ///< Why the graph ended before the call did, or empty.
  std::string line;                                         ///< The user's source line at that point, if known.
  std::string recompilation;                                ///< Why the graph was compiled in this call, or empty.
  std::vector<std::pair<std::string, std::string>> stages;  ///< Each pass's name, and the graph after that pass.
  std::vector<std::pair<std::string, int64_t>> saved;       ///< The values kept for backward, with their bytes.
  std::vector<std::string> saved_sizes;  ///< The shapes that backward needs in place of tensors, and for which op.
  std::vector<std::pair<std::string, int64_t>> recomputed;  ///< The nodes that backward repeats, with their bytes.
  std::vector<std::string> kernels;                         ///< The listing of each distinct generated loop.

  int64_t saved_bytes() const;
};

struct Explanation {
  std::vector<ExplainedGraph> graphs;
  /// Graphviz text of all the graphs joined. Values that are kept for backward are filled, and recomputed ones are
  /// dashed.
  std::string dot;

  /// The graphs, their breaks, and what they save and recompute.
  std::string summary() const;
};

/// The summary, followed by the listing after each pass and by the generated loops.
std::string to_string(const Explanation& explanation);

}  // namespace pullback
