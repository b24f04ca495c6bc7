#include "pullback/compiler/plan/plan.h"

#include "pullback/compiler/passes/rewrite.h"
#include "pullback/core/host.h"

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

Plan::Plan(graph::Graph traced, graph::Cut cut, Effort effort, bool exact_products, bool listed)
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
      if (traced_.values[value].kind == graph::Value::Kind::scalar)
        recomputed_scalars_.push_back(traced_.values[value].source);
    });
    for (const graph::Argument& argument : traced_.nodes[node].arguments) {
      if (argument.scalar != graph::kNone) recomputed_scalars_.push_back(argument.scalar);
    }
  }
  if (listed) listings_ = {{"capture", to_string(traced_)}, {"partition", describe_cut(traced_, cut_)}};
  graph_.saved.clear();
  for (const graph::ValueId value : cut_.kept) graph_.values[value].escapes = true;

  graph::Steps steps = effort == Effort::interpret ? graph::unfused(graph_) : optimize(effort, exact_products, listed);
  graph::plan_memory(graph_, steps);
  if (listed) listings_.emplace_back("plan memory", describe(graph_, steps));
  program_ = Program(graph_, steps, effort == Effort::any_sizes);

  int64_t bytes = 0;
  for (graph::ValueId value = 0; value < std::ssize(graph_.values); ++value) {
    bytes += graph_.bytes(value);
    if (graph_.values[value].kind == graph::Value::Kind::input) input_values_.push_back(value);
  }
  is_long_ = bytes >= kLongRunBytes;
}

graph::Steps Plan::optimize(Effort effort, bool exact_products, bool listed) {
  const auto run = [&](const char* name, std::initializer_list<void (*)(graph::Graph&)> passes) {
    for (const auto pass : passes) {
      pass(graph_);
      graph::verify(graph_);
    }
    if (listed) listings_.emplace_back(name, to_string(graph_));
  };
  if (!exact_products) graph::accumulate_scatters(graph_);
  run("decompose", {graph::decompose});
  run("simplify", {graph::forward_scalars, graph::remove_dead_nodes});
  run("schedule", {graph::schedule});
  if (!exact_products) {
    run("products",
        {graph::merge_products, graph::accumulate_products, graph::widen_in_products, graph::remove_dead_nodes});
  }
  graph::Steps steps = graph::fuse_loops(graph_, effort == Effort::these_sizes);
  graph::attach_products(graph_, steps);
  graph::overlap_collectives(graph_, steps);
  if (listed) listings_.emplace_back("fuse", describe(graph_, steps));
  return steps;
}

graph::Frame Plan::run(std::span<graph::Memory> inputs, std::span<const Scalar> scalars,
                       std::span<const std::string> lines) const {
  graph::Frame frame(graph_, input_values_, inputs, scalars);
  if (is_long_) {
    detail::host.run_unlocked([&] { program_.run(graph_, frame, lines); });
  } else {
    program_.run(graph_, frame, lines);
  }
  return frame;
}

}  // namespace pullback::capture
