// Graphs as text.
#include <fmt/format.h>

#include "pullback/compiler/graph/graph.h"
#include "pullback/sym/shape_math.h"

namespace pullback::graph {
namespace {

std::string name_of(const Graph& graph, ValueId id) {
  const Value& value = graph.values[id];
  return value.kind == Value::Kind::scalar ? fmt::format("s{}", value.source) : fmt::format("v{}", id);
}

/// A view that is not its whole value shows its shape, strides and offset.
std::string view_text(const Graph& graph, const View& view) {
  if (view.value == kNone) return "_";
  const Geometry &whole = graph.memory_of(view.value).layout, &part = view.geometry;
  std::string name = name_of(graph, view.value);
  const bool same = part.shape == whole.shape && part.strides == whole.strides && part.offset == whole.offset;
  if (same || graph.values[view.value].kind == Value::Kind::scalar) return name;
  const std::string steps = is_contiguous(part.shape, part.strides) ? "" : " by " + to_string(part.strides);
  const SymInt offset = part.offset - whole.offset;
  return fmt::format("{}{{{}{}{}}}", name, part.shape, steps, offset == 0 ? "" : fmt::format(" at {}", offset));
}

}  // namespace

std::string describe(const Graph& graph, ValueId value) {
  return fmt::format("{}: {}{}", name_of(graph, value), graph.values[value].dtype, graph.memory_of(value).layout.shape);
}

std::string describe(const Graph& graph, const Node& node) {
  std::vector<std::string> results, inputs;
  for (const View& result : node.results) {
    if (result.value == kNone) continue;
    const Value& value = graph.values[result.value];
    const bool whole = value.previous == kNone && !value.in_pieces;
    results.push_back(whole ? describe(graph, result.value) : view_text(graph, result));
  }
  for (const View& input : node.inputs) inputs.push_back(view_text(graph, input));
  return fmt::format("{} = {}{}", fmt::join(results, ", "), node.accumulates ? inputs.back() + " + " : "",
                     describe_call(*node.op, node.in_place, node.arguments, inputs));
}

std::string to_string(const Graph& graph) {
  std::string text;
  std::vector<std::string> escaping, saved;
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    if (graph.values[id].kind == Value::Kind::input) text += "input " + describe(graph, id) + "\n";
    if (graph.values[id].escapes) escaping.push_back(name_of(graph, id));
  }
  for (const Node& node : graph.nodes) text += describe(graph, node) + "\n";
  for (const View& view : graph.saved) saved.push_back(view_text(graph, view));
  text += fmt::format("return {}\n", fmt::join(escaping, ", "));
  return saved.empty() ? text : text + fmt::format("backward reads {}\n", fmt::join(saved, ", "));
}

}  // namespace pullback::graph
