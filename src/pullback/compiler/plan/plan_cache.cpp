#include "pullback/compiler/plan/plan_cache.h"

#include "pullback/compiler/passes/rewrite.h"

namespace pullback::capture {
namespace {

class StructureHash {
 public:
  explicit StructureHash(const graph::Graph& graph) : graph_(graph) {}

  void add(auto word) { hash_ = (std::rotl(hash_, 23) ^ static_cast<uint64_t>(word)) * 0x9e3779b97f4a7c15; }

  /// Hashes each size as 0, 1 or larger. Sizes of 0 and 1 lead to different loops, and a cut chosen for them says
  /// nothing about larger sizes.
  void add(const std::vector<graph::View>& views) {
    add(views.size());
    for (const graph::View& view : views) {
      add(view.value);
      if (view.value == graph::kNone) continue;
      add(graph_.values[view.value].dtype);
      add(graph_.values[view.value].previous);
      for (const SymInt size : view.geometry.shape) add(std::min<int64_t>(size.value(), 2));
    }
  }

  uint64_t take() { return std::exchange(hash_, 0); }

 private:
  const graph::Graph& graph_;
  uint64_t hash_ = 0;
};

std::vector<uint64_t> structure_of(const graph::Graph& graph) {
  std::vector<uint64_t> structure;
  StructureHash hash(graph);
  for (const graph::Node& node : graph.nodes) {
    hash.add(reinterpret_cast<uintptr_t>(node.op));
    hash.add(node.inputs);
    hash.add(node.results);
    structure.push_back(hash.take());
  }
  hash.add(graph.saved);
  for (const graph::Value& value : graph.values) hash.add(value.escapes);
  structure.push_back(hash.take());
  return structure;
}

}  // namespace

PlanCache::Found PlanCache::find(const Trace& trace, bool sizes_vary, bool may_compile) {
  const std::scoped_lock lock(mutex_);
  sizes_vary_ |= sizes_vary;
  if (const Entry* known = plans_.find(trace.words())) return {known->plan};
  return make_plan(trace, may_compile);
}

PlanCache::Found PlanCache::make_plan(const Trace& trace, bool may_compile) {
  graph::Graph graph = trace.to_graph();
  graph::merge_common_values(graph);
  graph::remove_dead_nodes(graph);
  Structure structure = structure_of(graph);
  auto known = compilations_.find(structure);
  const bool is_new = known == compilations_.end();
  std::string compile_reason;
  if (is_new && !graph.nodes.empty()) compile_reason = describe_compile_reason(graph, structure);
  if (!is_new && !graph.nodes.empty() && !known->second.any_sizes)
    compile_reason = "sizes, strides or offsets have changed";
  graph::Cut cut =
      partition(graph, options_.partitioner, options_.memory_budget, is_new ? nullptr : &known->second.cut);
  const auto plan_with = [&](Effort effort) {
    return std::make_shared<const Plan>(std::move(graph), cut, effort, options_.memory_budget < 1, listed_);
  };
  if ((!compile_reason.empty() && !may_compile) || (is_new && compilations_.size() >= kMostStructures))
    return {plan_with(Effort::interpret), compile_reason};

  if (is_new) known = compilations_.emplace(std::move(structure), Compilation()).first;
  Compilation& compilation = known->second;
  compilation.cut = cut;
  compilation.any_sizes = sizes_vary_ || options_.dynamic.value_or(!is_new);
  const auto plan = plan_with(compilation.any_sizes ? Effort::any_sizes : Effort::these_sizes);
  for (const codegen::CompiledLoop& loop : plan->compiled_loops()) {
    if (compilation.code.insert(loop.entry()).second && compile_reason.empty())
      compile_reason = "this layout of memory needs other loops";
  }
  plans_.add(trace.words(), {plan, trace.included()}, trace.call_count());
  return {plan, compile_reason};
}

std::string PlanCache::describe_compile_reason(const graph::Graph& graph, const Structure& structure) const {
  if (compilations_.empty()) return "it is the first trace";
  size_t shared = 0;
  for (const auto& [other, compilation] : compilations_) {
    shared = std::max<size_t>(shared, std::ranges::mismatch(structure, other).in1 - structure.begin());
  }
  if (shared >= graph.nodes.size())
    return "an earlier trace has these ops, but goes on, or saves or returns other values";
  return fmt::format("no earlier trace has, as op {}, {}", shared + 1, describe(graph, graph.nodes[shared]));
}

bool PlanCache::is_full() {
  const std::scoped_lock lock(mutex_);
  return compilations_.size() >= kMostStructures;
}

void PlanCache::clear() {
  const std::scoped_lock lock(mutex_);
  compilations_.clear();
  plans_.clear();
  sizes_vary_ = false;
}

}  // namespace pullback::capture
