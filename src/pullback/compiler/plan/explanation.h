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
  std::string break_reason;                                 ///< Why it ended before the call did; empty if it did not.
  std::string line;                                         ///< Where the user's code was then, if that is known.
  std::string recompilation;                                ///< Why it was compiled in this call; empty if it was not.
  std::vector<std::pair<std::string, std::string>> stages;  ///< Each pass's name, and the program as it left it.
  std::vector<std::pair<std::string, int64_t>> saved;       ///< For backward, with their bytes.
  std::vector<std::pair<std::string, int64_t>> recomputed;  ///< In backward, with the bytes of their results.
  std::vector<std::string> kernels;                         ///< The different generated loops.

  int64_t saved_bytes() const;
};

struct Explanation {
  std::vector<ExplainedGraph> graphs;
  /// Graphviz text of all the graphs joined. The values that cross the cut are filled, and recomputed ones dashed.
  std::string dot;

  /// The graphs, their breaks, and what they save and recompute.
  std::string summary() const;
};

/// The summary, then every stage and kernel.
std::string to_string(const Explanation& explanation);

}  // namespace pullback
