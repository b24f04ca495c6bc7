#include "pullback/compiler/passes/rewrite.h"

#include "pullback/ops/creation/copy.h"

namespace pullback::graph {
namespace {

Node copy_node(View source, const View& target) {
  const Argument tensor(Arg::Kind::tensor, 1);
  return {.op = &detail::copy_primitive(),
          .form = detail::copy_primitive().form,
          .arguments = {tensor, tensor, Argument(Arg(false))},
          .inputs = {{kNone, target.geometry}, std::move(source)},
          .results = {target}};
}

/// A run's `source`th scalar in `dtype`.
ValueId add_scalar(Graph& graph, int32_t source, DType dtype) {
  return graph.add({.kind = Value::Kind::scalar, .dtype = dtype, .source = source});
}

View repeated(ValueId scalar, const Shape& shape) { return {scalar, {shape, Shape(shape.size(), 0), 0}}; }

void split_join(Graph& graph, const Node& join, std::vector<Node>& nodes) {
  const auto axis = join.arguments[1].plain.as<int64_t>();
  View piece = join.results[0];
  graph.values[piece.value].in_pieces = true;
  for (const View& input : join.inputs) {
    piece.geometry.shape[axis] = input.geometry.shape[axis];
    nodes.push_back(copy_node(input, piece));
    piece.geometry.offset += piece.geometry.shape[axis] * piece.geometry.strides[axis];
  }
}

}  // namespace

void decompose(Graph& graph) {
  std::vector<Node> nodes;
  for (Node& node : graph.nodes) {
    const auto filler = std::ranges::find_if(node.arguments, [](const Argument& each) { return each.scalar != kNone; });
    if (node.form.kind == KernelForm::join) {
      split_join(graph, node, nodes);
    } else if (node.form.kind == KernelForm::fill && filler != node.arguments.end()) {
      const View& result = node.results[0];
      const ValueId scalar = add_scalar(graph, filler->scalar, graph.values[result.value].dtype);
      nodes.push_back(copy_node(repeated(scalar, result.geometry.shape), result));
    } else {
      nodes.push_back(std::move(node));
    }
  }
  graph.nodes = std::move(nodes);
}

void forward_scalars(Graph& graph) {
  std::vector<ValueId> filler(graph.values.size(), kNone);
  for (Node& node : graph.nodes) {
    const KernelForm::Kind kind = node.form.kind;
    if (kind != KernelForm::formula && kind != KernelForm::convert) continue;
    for (size_t i = node.in_place ? 1 : 0; i < node.inputs.size(); ++i) {
      View& input = node.inputs[i];
      if (input.value != kNone && filler[input.value] != kNone)
        input = repeated(filler[input.value], input.geometry.shape);
    }
    if (kind != KernelForm::convert || node.in_place) continue;
    const Value source = graph.values[node.inputs.back().value], made = graph.values[node.results[0].value];
    // Converting a scalar twice could round differently from converting it once.
    if (source.kind == Value::Kind::scalar && !made.in_pieces && (source.is_number || source.dtype == made.dtype)) {
      filler[node.results[0].value] = add_scalar(graph, source.source, made.dtype);
      filler.push_back(kNone);
    }
  }
}

void remove_dead_nodes(Graph& graph) {
  std::vector<bool> needed;
  needed.reserve(graph.values.size());
  for (const Value& value : graph.values) needed.push_back(value.escapes);
  const auto is_needed = [&](const View& result) { return result.value != kNone && needed[result.value]; };
  std::vector<Node> live;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (!node->can_fail() && std::ranges::none_of(node->results, is_needed)) continue;
    graph.for_each_needed(*node, [&](ValueId value) { needed[value] = true; });
    live.push_back(std::move(*node));
  }
  std::ranges::reverse(live);
  graph.nodes = std::move(live);
}

}  // namespace pullback::graph
