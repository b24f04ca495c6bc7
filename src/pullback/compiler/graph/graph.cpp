#include "pullback/compiler/graph/graph.h"

#include "pullback/sym/shape_math.h"

namespace pullback::graph {
namespace {

void verify_view(const Graph& graph, const View& view, std::string_view user) {
  const Geometry &whole = graph.memory_of(view.value).layout, &part = view.geometry;
  const SymInt span = memory_span(part.shape, part.strides);
  if (span == 0 || graph.values[view.value].kind == Value::Kind::scalar) return;
  check(part.offset >= whole.offset && part.offset + span <= whole.offset + memory_span(whole.shape, whole.strides),
        "invalid graph: {} leaves the memory of v{}", user, view.value);
}

}  // namespace

ValueId Graph::add(Value value) {
  const auto id = static_cast<ValueId>(values.size());
  value.memory = value.previous != kNone ? values[value.previous].memory : id;
  values.push_back(std::move(value));
  return id;
}

int64_t Graph::bytes(ValueId value) const {
  const Value& memory = memory_of(value);
  return memory_span(memory.layout.shape, memory.layout.strides).value() * item_size(memory.dtype);
}

bool Graph::writes_input(const Node& node) const {
  return std::ranges::any_of(node.results, [&](const View& result) {
    return result.value != kNone && memory_of(result.value).kind == Value::Kind::input;
  });
}

std::vector<NodeId> Graph::producers() const {
  std::vector<NodeId> found(values.size(), kNone);
  for (NodeId id = 0; id < std::ssize(nodes); ++id) {
    for (const View& result : nodes[id].results) {
      if (result.value != kNone) found[result.value] = id;
    }
  }
  return found;
}

std::vector<bool> Graph::overwritten() const {
  std::vector<bool> found(values.size());
  for (const Value& value : values) {
    if (value.previous != kNone) found[value.previous] = true;
  }
  return found;
}

void verify(const Graph& graph) {
  std::vector<bool> readable;
  readable.reserve(graph.values.size());
  for (const Value& value : graph.values) readable.push_back(value.kind != Value::Kind::made);
  for (const Node& node : graph.nodes) {
    const std::string_view name = node.op->public_name();
    for (const View& input : node.inputs) {
      if (input.value == kNone) continue;
      check(readable[input.value], "invalid graph: {} reads v{}, which does not exist then", name, input.value);
      verify_view(graph, input, name);
    }
    for (const View& result : node.results) {
      if (result.value == kNone) continue;
      const Value& value = graph.values[result.value];
      check(!readable[result.value] || value.in_pieces, "invalid graph: v{} is made twice", result.value);
      if (value.previous != kNone) {
        check(readable[value.previous], "invalid graph: {} overwrites v{}, which is gone", name, value.previous);
        readable[value.previous] = false;
      }
      readable[result.value] = true;
      verify_view(graph, result, name);
    }
  }
  for (ValueId id = 0; id < std::ssize(graph.values); ++id) {
    check(readable[id] || !graph.values[id].escapes, "invalid graph: v{} escapes, but does not last", id);
  }
}

}  // namespace pullback::graph
