// Graphs as text.
#include <fmt/format.h>

#include "pullback/graph/graph.h"

namespace pullback::graph {
namespace {

std::string name_of(const Graph& graph, ValueId id) {
  const Value& value = graph.values[id];
  return value.kind == Value::Kind::scalar ? fmt::format("s{}", value.source) : fmt::format("v{}", id);
}

/// A window that is not its whole value shows its shape, strides and offset.
std::string window_text(const Graph& graph, const Window& window) {
  if (window.value == kNone) return "_";
  const Geometry &whole = graph.memory_of(window.value).layout, &part = window.geometry;
  std::string name = name_of(graph, window.value);
  const bool same = part.shape == whole.shape && part.strides == whole.strides && part.offset == whole.offset;
  if (same || graph.values[window.value].kind == Value::Kind::scalar) return name;
  const std::string steps = is_contiguous(part.shape, part.strides) ? "" : " by " + to_string(part.strides);
  const SymInt offset = part.offset - whole.offset;
  return fmt::format("{}{{{}{}{}}}", name, part.shape, steps, offset == 0 ? "" : fmt::format(" at {}", offset));
}

std::string setting_text(const Argument& argument) {
  if (argument.scalar != kNone) return fmt::format("s{}", argument.scalar);
  switch (argument.kind) {
    case Arg::Kind::sizes: return to_string(argument.sizes);
    case Arg::Kind::text: return fmt::format("{:?}", argument.text);
    case Arg::Kind::dtype: return std::string(to_string(argument.plain.as<DType>()));
    case Arg::Kind::boolean: return argument.plain.as<bool>() ? "true" : "false";
    case Arg::Kind::integer:
    case Arg::Kind::size: return to_string(argument.plain.as<SymInt>());
    default: return {};
  }
}

}  // namespace

std::string describe(const Graph& graph, ValueId value) {
  return fmt::format("{}: {}{}", name_of(graph, value), graph.values[value].dtype, graph.memory_of(value).layout.shape);
}

std::string describe(const Graph& graph, const Node& node) {
  std::vector<std::string> results, arguments;
  for (const Window& result : node.results) {
    if (result.value == kNone) continue;
    const Value& value = graph.values[result.value];
    const bool whole = value.previous == kNone && !value.in_pieces;
    results.push_back(whole ? describe(graph, result.value) : window_text(graph, result));
  }
  auto input = node.inputs.begin();
  for (size_t i = 0; i < node.arguments.size(); ++i) {
    const Argument& argument = node.arguments[i];
    std::vector<std::string> tensors;
    while (tensors.size() < argument.tensor_count) tensors.push_back(window_text(graph, *input++));
    if (argument.kind == Arg::Kind::tensor) {
      arguments.push_back(tensors[0]);
    } else if (argument.kind == Arg::Kind::tensors) {
      arguments.push_back(fmt::format("[{}]", fmt::join(tensors, ", ")));
    } else if (const std::string setting = setting_text(argument); !setting.empty()) {
      arguments.push_back(fmt::format("{}={}", node.op->params()[i].name, setting));
    }
  }
  return fmt::format("{} = {}{}({})", fmt::join(results, ", "), node.op->public_name(), node.in_place ? "_" : "",
                     fmt::join(arguments, ", "));
}

std::string to_string(const Graph& graph) {
  std::string text;
  std::vector<std::string> escaping, saved;
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    if (graph.values[id].kind == Value::Kind::input) text += "input " + describe(graph, id) + "\n";
    if (graph.values[id].escapes) escaping.push_back(name_of(graph, id));
  }
  for (const Node& node : graph.nodes) text += describe(graph, node) + "\n";
  for (const Window& window : graph.saved) saved.push_back(window_text(graph, window));
  text += fmt::format("return {}\n", fmt::join(escaping, ", "));
  return saved.empty() ? text : text + fmt::format("backward reads {}\n", fmt::join(saved, ", "));
}

}  // namespace pullback::graph
