#include "pullback/compiler/passes/rewrite.h"

#include "pullback/compiler/passes/rules.h"

namespace pullback::graph {
namespace {

/// A smaller tensor is not worth an update of its own, which would start the threads once more.
constexpr int64_t kLeastSeparateUpdate = 1 << 16;

/// A run's `source`th scalar in `dtype`.
ValueId add_scalar(Graph& graph, int32_t source, DType dtype) {
  return graph.add({.kind = Value::Kind::scalar, .dtype = dtype, .source = source});
}

View repeated(ValueId scalar, const Shape& shape) { return {scalar, {shape, Shape(shape.size(), 0), 0}}; }

bool split_join(Rewriter& rewriter, const Match& match) {
  Graph& graph = rewriter.graph();
  const Node& join = graph.nodes[match.calls[0]];
  const auto axis = join.arguments[1].plain.as<int64_t>();
  View piece = join.results[0];
  graph.values[piece.value].in_pieces = true;
  std::vector<Node> copies;
  for (const View& input : join.inputs) {
    piece.geometry.shape[axis] = input.geometry.shape[axis];
    copies.push_back(copy_node(input, piece));
    piece.geometry.offset += piece.geometry.shape[axis] * piece.geometry.strides[axis];
  }
  rewriter.replace(match.calls[0], std::move(copies));
  return true;
}

bool copy_filler(Rewriter& rewriter, const Match& match) {
  Graph& graph = rewriter.graph();
  const Node& fill = graph.nodes[match.calls[0]];
  const auto filler = std::ranges::find_if(fill.arguments, [](const Argument& each) { return each.scalar != kNone; });
  if (filler == fill.arguments.end()) return false;
  const View& result = fill.results[0];
  const ValueId scalar = add_scalar(graph, filler->scalar, graph.values[result.value].dtype);
  rewriter.replace(match.calls[0], {copy_node(repeated(scalar, result.geometry.shape), result)});
  return true;
}

/// The same update, of only the tensors at the given places of its lists.
Node update_of(const Node& whole, const std::vector<size_t>& places) {
  Node part{.op = whole.op, .form = whole.form, .arguments = whole.arguments};
  const View *inputs = whole.inputs.data(), *results = whole.results.data();
  for (size_t position = 0; position < part.arguments.size(); ++position) {
    size_t& count = part.arguments[position].tensor_count;
    if (count == 0) continue;
    const bool is_written = whole.op->params()[position].type == detail::ParamType::written;
    for (const size_t place : places) {
      part.inputs.push_back(inputs[place]);
      if (is_written) part.results.push_back(results[place]);
    }
    inputs += count;
    results += is_written ? count : 0;
    count = places.size();
  }
  return part;
}

bool split_update(Rewriter& rewriter, const Match& match) {
  const Graph& graph = rewriter.graph();
  const Node& update = graph.nodes[match.calls[0]];
  // Tensors that share their memory are used in an order that the parts would not keep.
  std::vector<int32_t> uses(graph.values.size());
  for (const View& input : update.inputs) ++uses[graph.values[input.value].memory];
  const auto is_shared = [&](const View& result) { return uses[graph.values[result.value].memory] > 1; };
  if (std::ranges::any_of(update.results, is_shared)) return false;
  std::vector<Node> parts;
  std::vector<size_t> small;
  for (size_t place = 0; place < update.arguments[0].tensor_count; ++place) {
    if (element_count(update.inputs[place].geometry.shape) < kLeastSeparateUpdate) {
      small.push_back(place);
    } else {
      parts.push_back(update_of(update, {place}));
    }
  }
  if (parts.empty()) return false;
  if (!small.empty()) parts.push_back(update_of(update, small));
  rewriter.replace(match.calls[0], std::move(parts));
  return true;
}

}  // namespace

void decompose(Graph& graph) {
  static const Rewriter::Rule rules[] = {
      {Pattern::call("join"), split_join},
      {Pattern::call("fill"), copy_filler},
      {Pattern::call("update"), split_update},
  };
  Rewriter(graph).apply(rules);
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
  for (const View& view : graph.saved) needed[view.value] = true;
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
