#include "pullback/compile/plan.h"

#include "pullback/graph/rewrite.h"

namespace pullback::capture {
namespace {

/// Over fewer bytes, a run is done before another of the host's threads could make use of the time.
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
  for (const graph::Window& window : traced_.saved) ++backward_readers_[window.value];
  for (const graph::NodeId node : cut_.recomputed) {
    traced_.for_each_needed(traced_.nodes[node], [&](graph::ValueId value) {
      ++backward_readers_[value];
      is_source_[value] = true;
    });
  }
  if (listed) stages_ = {{"capture", to_string(traced_)}, {"partition", describe_cut(traced_, cut_)}};
  graph_.saved.clear();
  for (const graph::ValueId value : cut_.kept) graph_.values[value].escapes = true;

  if (effort == Effort::interpret) {
    schedule_ = graph::unfused(graph_);
  } else {
    optimize(listed);
  }
  graph::plan_memory(graph_, schedule_);
  if (listed) stages_.emplace_back("plan memory", describe(graph_, schedule_));

  launches_.resize(schedule_.size());
  for (size_t i = 0; i < schedule_.size(); ++i) {
    const graph::Step& step = schedule_[i];
    if (step.is_generated()) launches_[i].emplace(graph_, *step.loop, effort == Effort::any_sizes || step.product);
  }
  int64_t bytes = 0;
  for (graph::ValueId value = 0; value < std::ssize(graph_.values); ++value) bytes += graph_.bytes(value);
  is_long_ = bytes >= kLongRunBytes;
}

void Plan::optimize(bool listed) {
  graph::decompose(graph_);
  if (listed) stages_.emplace_back("decompose", to_string(graph_));
  graph::forward_scalars(graph_);
  graph::remove_dead_nodes(graph_);
  graph::verify(graph_);
  if (listed) stages_.emplace_back("simplify", to_string(graph_));
  schedule_ = graph::fuse_loops(graph_);
  graph::attach_products(graph_, schedule_);
  if (listed) stages_.emplace_back("fuse", describe(graph_, schedule_));
}

std::vector<const codegen::Launch*> Plan::launches() const {
  std::vector<const codegen::Launch*> found;
  for (const auto& launch : launches_) {
    if (launch) found.push_back(&*launch);
  }
  return found;
}

}  // namespace pullback::capture
