#include "pullback/compiler/plan/explainer.h"

#include "pullback/autograd/op_node.h"
#include "pullback/core/host.h"

namespace pullback::capture {
namespace {

std::string vertex_attributes(const Plan& plan, graph::ValueId value) {
  const graph::Graph& traced = plan.traced();
  const graph::NodeId producer = plan.producers()[value];
  const std::string label = fmt::format(
      "{}\\n{}", producer != graph::kNone ? traced.nodes[producer].op->public_name() : "input",
      describe(traced, value));
  if (std::ranges::binary_search(plan.cut().kept, value))
    return fmt::format(R"(label="{}\nsaved: {} bytes", style=filled)", label, traced.bytes(value));
  const bool is_recomputed = std::ranges::binary_search(plan.cut().recomputed, producer);
  return fmt::format(R"(label="{}", style={})", label, is_recomputed ? "dashed" : "solid");
}

}  // namespace

void Explainer::begin(const Plan& plan, Direction direction, std::string_view reason, const std::string& compile_reason,
                      const std::vector<graph::Memory>& inputs) {
  const graph::Graph& traced = plan.traced();
  ExplainedGraph& report = explanation_.graphs.emplace_back(ExplainedGraph{
      direction == Direction::backward, traced.nodes.size(), std::string(reason), detail::host.source_line(),
      compile_reason, plan.listings()});
  report.saved_sizes = std::exchange(saved_sizes_, {});
  for (const graph::ValueId value : plan.cut().kept)
    report.saved.emplace_back(describe(traced, value), traced.bytes(value));
  for (const graph::NodeId id : plan.cut().recomputed) {
    int64_t bytes = 0;
    for (const graph::View& result : traced.nodes[id].results)
      bytes += result.value != graph::kNone ? traced.bytes(result.value) : 0;
    report.recomputed.emplace_back(describe(traced, traced.nodes[id]), bytes);
  }
  for (const codegen::CompiledLoop& loop : plan.compiled_loops()) {
    std::string listing = to_string(loop.loop_body());
    if (std::ranges::find(report.kernels, listing) == report.kernels.end())
      report.kernels.push_back(std::move(listing));
  }
  draw(plan, inputs);
}

// Only a call that changes a shape has a pullback that needs one.
void Explainer::note_saved_sizes(const Call& call, const Tensor& result) {
  if (!result.defined() || !result.requires_grad() || autograd::detail::OpNode::reads_of(call).bits != 0) return;
  for_each_tensor(call.args, [&](size_t position, const Tensor& operand) {
    if (operand.requires_grad() && call.op.has_pullback(position) && operand.shape() != result.shape())
      saved_sizes_.push_back(fmt::format("{} for {}", operand.shape(), call.op.public_name()));
  });
}

std::string Explainer::vertex(graph::ValueId value) const {
  return fmt::format("g{}v{}", explanation_.graphs.size() - 1, value);
}

void Explainer::draw(const Plan& plan, const std::vector<graph::Memory>& inputs) {
  const graph::Graph& traced = plan.traced();
  std::string& dot = explanation_.dot;
  std::string edges;
  dot += fmt::format("  subgraph cluster{0} {{\n    label=\"graph {0}: {1}\";\n", explanation_.graphs.size() - 1,
                     explanation_.graphs.back().is_backward ? "backward" : "forward");
  std::vector<std::string> vertices(traced.values.size());
  for (graph::ValueId id = 0; id < std::ssize(traced.values); ++id) {
    const graph::Value& value = traced.values[id];
    if (value.kind == graph::Value::Kind::scalar) continue;
    if (value.kind == graph::Value::Kind::input) {
      const auto earlier = left_behind_.find(&inputs[value.source].storage->root());
      if (earlier != left_behind_.end()) {
        vertices[id] = earlier->second.second;
        continue;
      }
    }
    if (value.kind == graph::Value::Kind::made && plan.producers()[id] == graph::kNone) continue;
    vertices[id] = vertex(id);
    dot += fmt::format("    {} [{}];\n", vertices[id], vertex_attributes(plan, id));
    const graph::NodeId producer = plan.producers()[id];
    if (producer == graph::kNone) continue;
    traced.for_each_needed(traced.nodes[producer], [&](graph::ValueId read) {
      if (!vertices[read].empty()) edges += fmt::format("  {} -> {};\n", vertices[read], vertices[id]);
    });
  }
  dot += "  }\n" + edges;
}

void Explainer::end(const Plan& plan, graph::Frame& frame) {
  for (graph::ValueId id = 0; id < std::ssize(plan.traced().values); ++id) {
    const graph::Value& value = plan.graph().values[id];
    if (!value.escapes) continue;
    const Ref<Storage>& storage = frame.memory(id).storage;
    if (value.kind == graph::Value::Kind::made || !left_behind_.contains(&storage->root()))
      left_behind_[&storage->root()] = {storage, vertex(id)};
  }
}

Explanation Explainer::take() {
  left_behind_.clear();
  ran_backward = false;
  explanation_.dot = "digraph compiled {\n  node [shape=box, fillcolor=orange];\n" + explanation_.dot + "}\n";
  return std::exchange(explanation_, {});
}

}  // namespace pullback::capture
