#include "pullback/compiler/plan/plan.h"

#include "pullback/compiler/passes/rewrite.h"

namespace pullback::capture {
namespace {

/// A plan over at least this many bytes releases the host's lock while it runs. A smaller one ends before another
/// thread could make use of the time.
constexpr int64_t kLongRunBytes = 1 << 20;

std::string describe_cut(const graph::Graph& traced, const graph::Cut& cut) {
  std::string text;
  for (const graph::ValueId value : cut.kept)
    text += fmt::format("keep {}, {} bytes\n", describe(traced, value), traced.bytes(value));
  for (const graph::NodeId node : cut.recomputed)
    text += fmt::format("recompute {}\n", describe(traced, traced.nodes[node]));
  return text;
}

}  // namespace

Plan::Plan(graph::Graph traced, graph::Cut cut, Effort effort, bool listed)
    : traced_(std::move(traced)),
      cut_(std::move(cut)),
      graph_(traced_),
      producers_(traced_.producers()),
      backward_readers_(traced_.values.size()),
      is_source_(traced_.values.size()) {
  for (const graph::View& view : traced_.saved) ++backward_readers_[view.value];
  for (const graph::NodeId node : cut_.recomputed) {
    traced_.for_each_needed(traced_.nodes[node], [&](graph::ValueId value) {
      ++backward_readers_[value];
      is_source_[value] = true;
    });
  }
  if (listed) listings_ = {{"capture", to_string(traced_)}, {"partition", describe_cut(traced_, cut_)}};
  graph_.saved.clear();
  for (const graph::ValueId value : cut_.kept) graph_.values[value].escapes = true;

  if (effort == Effort::interpret) {
    steps_ = graph::unfused(graph_);
  } else {
    optimize(listed);
  }
  graph::plan_memory(graph_, steps_);
  if (listed) listings_.emplace_back("plan memory", describe(graph_, steps_));

  loops_.resize(steps_.size());
  for (size_t i = 0; i < steps_.size(); ++i) {
    const graph::Step& step = steps_[i];
    if (step.is_generated()) loops_[i].emplace(graph_, *step.loop, effort == Effort::any_sizes || step.product);
  }
  int64_t bytes = 0;
  for (graph::ValueId value = 0; value < std::ssize(graph_.values); ++value) bytes += graph_.bytes(value);
  is_long_ = bytes >= kLongRunBytes;
}

void Plan::optimize(bool listed) {
  graph::decompose(graph_);
  if (listed) listings_.emplace_back("decompose", to_string(graph_));
  graph::forward_scalars(graph_);
  graph::remove_dead_nodes(graph_);
  graph::verify(graph_);
  if (listed) listings_.emplace_back("simplify", to_string(graph_));
  steps_ = graph::fuse_loops(graph_);
  graph::attach_products(graph_, steps_);
  if (listed) listings_.emplace_back("fuse", describe(graph_, steps_));
}

std::vector<const codegen::CompiledLoop*> Plan::compiled_loops() const {
  std::vector<const codegen::CompiledLoop*> found;
  for (const auto& loop : loops_) {
    if (loop) found.push_back(&*loop);
  }
  return found;
}

}  // namespace pullback::capture
