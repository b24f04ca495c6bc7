// The plans of one compiled function.
#pragma once

#include <list>
#include <map>
#include <mutex>
#include <set>

#include "pullback/compiler/plan/options.h"
#include "pullback/compiler/plan/plan.h"
#include "pullback/compiler/plan/trace.h"

namespace pullback::capture {

/// A trace without its sizes, strides and offsets is a structure. Compiling one chooses its cut and makes its machine
/// code. If that was for any sizes, a trace that differs only in sizes just has its loops and memory laid out anew.
class PlanCache {
 public:
  static constexpr size_t kMostStructures = 256;

  /// If `listed`, plans keep the text of their stages.
  PlanCache(const CompileOptions& options, bool listed) : options_(options), listed_(listed) {}

  struct Found {
    std::shared_ptr<const Plan> plan;
    std::string compile_reason = {};  ///< Why it had to be compiled, or would have had to; empty if it did not.
  };

  /// Unless it `may_compile`, a new trace gets a plan that interprets it.
  Found find(const Trace& trace, bool sizes_vary, bool may_compile);

  /// Whether there are so many structures that compiling more is unlikely to pay.
  bool is_full();
  void clear();

 private:
  /// A hash for each node, and one for what is saved and alive.
  using Structure = std::vector<uint64_t>;

  struct Compilation {
    graph::Cut cut;
    bool any_sizes;
    std::set<codegen::Entry> code = {};
  };

  struct Entry {
    std::vector<int64_t> words;
    std::shared_ptr<const Plan> plan;
  };

  /// Remembers the plan, unless it only interprets the trace.
  Found make_plan(const Trace& trace, bool may_compile);
  std::string describe_novelty(const graph::Graph& graph, const Structure& structure) const;
  void remember(const Trace& trace, std::shared_ptr<const Plan> plan);

  CompileOptions options_;
  bool listed_;
  std::mutex mutex_;
  bool sizes_vary_ = false;
  std::map<Structure, Compilation> compilations_;
  std::list<Entry> entries_;  ///< The most recently used first.
  size_t words_held_ = 0;
};

}  // namespace pullback::capture
