// The plans of one compiled function.
#pragma once

#include <map>
#include <mutex>
#include <set>

#include "pullback/compiler/plan/options.h"
#include "pullback/compiler/plan/plan.h"
#include "pullback/compiler/plan/recently_used.h"
#include "pullback/compiler/plan/trace.h"

namespace pullback::capture {

/// Finds or makes the plan of a trace. The structure of a trace is what remains without its sizes, strides and offsets.
/// Compiling a structure chooses its cut and generates its machine code. If the code was made for any sizes, a later
/// trace that differs only in sizes reuses it, and the cut too unless that would break its budget.
class PlanCache {
 public:
  static constexpr size_t kMostStructures = 256;

  /// If `listed`, plans keep the text of the graph after each pass.
  PlanCache(const CompileOptions& options, bool listed) : options_(options), listed_(listed) {}

  struct Found {
    std::shared_ptr<const Plan> plan;
    std::string compile_reason = {};  ///< Why the trace needed compiling, even if that was not allowed; or empty.
  };

  /// Returns the trace's plan. Unless `may_compile` is set, a trace that needs compiling gets a plan that interprets
  /// it.
  Found find(const Trace& trace, bool sizes_vary, bool may_compile);

  /// Whether there are so many structures that compiling more is unlikely to pay.
  bool is_full();
  void clear();

 private:
  /// One hash for each node, and a last one for which values are saved and which escape.
  using Structure = std::vector<uint64_t>;

  struct Compilation {
    graph::Cut cut;
    bool any_sizes = false;
    std::set<codegen::Entry> code = {};
  };

  struct Entry {
    std::shared_ptr<const Plan> plan;
    std::vector<std::shared_ptr<const Trace>> included;
  };

  /// Remembers the plan, unless it only interprets the trace.
  Found make_plan(const Trace& trace, bool may_compile);
  std::string describe_compile_reason(const graph::Graph& graph, const Structure& structure) const;

  CompileOptions options_;
  bool listed_;
  std::mutex mutex_;
  bool sizes_vary_ = false;
  std::map<Structure, Compilation> compilations_;
  RecentlyUsed<Entry> plans_;
};

}  // namespace pullback::capture
