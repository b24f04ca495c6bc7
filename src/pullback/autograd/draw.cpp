#include "pullback/autograd/draw.h"

#include <unordered_map>

#include "pullback/autograd/history.h"

namespace pullback::autograd {
namespace {

std::string dot_escaped(std::string_view text) {
  std::string escaped;
  for (const char letter : text) {
    if (letter == '"' || letter == '\\' || letter == '\n') escaped += '\\';
    escaped += letter == '\n' ? 'n' : letter;
  }
  return escaped;
}

std::string describe_node(const Node& node, std::string_view given_name) {
  std::string label(given_name);
  if (!node.is_accumulator()) label += (label.empty() ? "" : " = ") + node.name();
  if (label.empty()) label = "leaf";
  for (const detail::ValueMeta& value : node.outputs) label += fmt::format("\n{} {}", value.dtype, value.shape);
  if (!node.is_accumulator()) label += fmt::format("\nsaved: {} bytes", node.saved_bytes());
  return label;
}

}  // namespace

std::string to_dot(TensorList outputs, ListRef<NamedTensor> names) {
  std::unordered_map<const Node*, std::string_view> given_names;
  for (const NamedTensor& named : names) given_names.emplace(gradient_edge(named.tensor).node.get(), named.name);

  std::vector<const Node*> nodes;
  std::unordered_map<const Node*, size_t> numbers;
  const auto number_of = [&](const Node* node) {
    const auto [entry, is_new] = numbers.emplace(node, nodes.size());
    if (is_new) nodes.push_back(node);
    return entry->second;
  };
  for (const Tensor& output : outputs) {
    check(output.requires_grad(), "to_dot: an output does not require grad, so it has no graph");
    number_of(gradient_edge(output).node.get());
  }

  std::string text = "digraph backward {\n  node [shape=box, fontname=monospace, style=filled];\n";
  for (size_t i = 0; i < nodes.size(); ++i) {
    const Node& node = *nodes[i];
    text += fmt::format(
        "  n{} [label=\"{}\", fillcolor={}];\n", i, dot_escaped(describe_node(node, given_names[&node])),
        node.is_accumulator() ? "lightblue" : "white");
    for (const Edge& edge : node.edges()) {
      if (edge.node) text += fmt::format("  n{} -> n{};\n", number_of(edge.node.get()), i);
    }
  }
  return text + "}\n";
}

}  // namespace pullback::autograd
