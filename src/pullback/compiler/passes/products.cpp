// Finds the products and convolutions that their kernels can run directly, and their epilogues.
#include "pullback/compiler/passes/steps.h"
#include "pullback/ops/nn/conv/convolution_primitives.h"
#include "pullback/ops/support/channels_last.h"
#include "pullback/sym/shape_math.h"

namespace pullback::graph {
namespace {

Access matrix_access(const View& view, SymInt row_stride, SymInt column_stride) {
  return {view.value, {row_stride.value(), column_stride.value()}, view.geometry.offset.value()};
}

/// Returns `loop` aligned to the axes of the step's product, so that it can run on each block of the result.
/// Returns nothing if the loop reduces, or overwrites an operand of the product.
std::optional<Loop> as_epilogue(const Graph& graph, const Step& step, const Loop& loop) {
  const MatrixProduct& product = *step.product;
  const auto disturbs = [&](const Member& member) {
    const auto is_written = [&](const View& operand) {
      return graph.values[operand.value].memory == graph.values[member.write.value].memory;
    };
    return member.role != Role::map || std::ranges::any_of(graph.nodes[step.node].inputs, is_written);
  };
  if (std::ranges::any_of(loop.members, disturbs) || graph.values[product.result].previous != kNone)
    return std::nullopt;
  Ints extents = {product.m, product.n}, strides = {product.n, 1};
  if (product.convolution && product.convolution->batch > 1) {
    extents.insert(extents.begin(), product.convolution->batch);
    strides.insert(strides.begin(), product.m * product.n);
  }
  const Loop result{extents, {{step.node, Role::map, {}, {product.result, strides, 0}}}};
  std::optional<Loop> both = merged(graph, result, loop);
  if (!both || both->extents != result.extents) return std::nullopt;
  std::erase_if(both->members, [&](const Member& member) { return member.node == step.node; });
  return both;
}

bool is_dense(const View& view, bool channels_last) {
  const Geometry& geometry = view.geometry;
  const Shape strides = detail::spatial_strides(geometry.shape, channels_last);
  for (size_t axis = 0; axis < strides.size(); ++axis) {
    if (geometry.shape[axis] == 0 || (geometry.shape[axis] != 1 && geometry.strides[axis] != strides[axis]))
      return false;
  }
  return true;
}

/// The node as a call of the convolution kernel, if it is one and no operand needs a copy.
std::optional<MatrixProduct> convolution_product(const Graph& graph, const Node& node) {
  if (node.form.kind != KernelForm::convolution) return std::nullopt;
  const View &output = node.results[0], &input = node.inputs[0], &weight = node.inputs[1];
  const bool channels_last = !is_dense(output, false), has_bias = node.inputs.size() > 2;
  if (!is_floating(graph.values[output.value].dtype) || !is_dense(output, channels_last) ||
      !is_dense(input, channels_last) || !is_dense(weight, channels_last) ||
      (has_bias && node.inputs[2].geometry.strides[0] != 1)) {
    return std::nullopt;
  }
  const auto sizes = [](const Shape& shape) { return ShapeRef(shape).numbers(); };
  const IntList shape = sizes(output.geometry.shape);
  const int64_t channels = shape[1], positions = element_count(ShapeRef(output.geometry.shape).from(2)).value();
  MatrixProduct product{
      .m = channels_last ? positions : channels,
      .n = channels_last ? channels : positions,
      .a = matrix_access(input, 0, 0),
      .b = matrix_access(weight, 0, 0),
      .result = output.value,
      .convolution = detail::convolution_problem(
          shape, sizes(input.geometry.shape), sizes(weight.geometry.shape), channels_last,
          sizes(node.arguments[3].sizes), sizes(node.arguments[4].sizes), sizes(node.arguments[5].sizes),
          node.arguments[6].plain.as<int64_t>())};
  if (has_bias) product.bias = matrix_access(node.inputs[2], 0, 1);
  return product;
}

/// Whether `step` uses the result of `earlier`, or overwrites one of its operands.
bool must_follow(const Graph& graph, const Step& step, const Node& earlier) {
  const auto share_memory = [&](const std::vector<View>& some, const std::vector<View>& others) {
    return std::ranges::find_first_of(some, others, [&](const View& a, const View& b) {
             return a.value != kNone && b.value != kNone &&
                    graph.values[a.value].memory == graph.values[b.value].memory;
           }) != some.end();
  };
  bool found = false;
  step.for_each_node([&](NodeId id) {
    const Node& node = graph.nodes[id];
    found |= share_memory(node.inputs, earlier.results) || share_memory(node.results, earlier.results) ||
             share_memory(node.results, earlier.inputs);
  });
  return found;
}

/// Makes `loop` the epilogue of a convolution at the end of `steps`, and returns whether it could. The convolution may
/// move past other loops, such as those that compute the scale and the shift of a batch norm.
bool attach_to_convolution(const Graph& graph, Steps& steps, const Loop& loop) {
  const auto last =
      std::ranges::find_if(steps.rbegin(), steps.rend(), [](const Step& step) { return !step.loop || step.product; });
  if (last == steps.rend() || last->product) return false;
  const Node& node = graph.nodes[last->node];
  Step joined{.node = last->node, .product = convolution_product(graph, node)};
  const auto depends = [&](const Step& step) { return must_follow(graph, step, node); };
  if (!joined.product || std::any_of(steps.rbegin(), last, depends)) return false;
  joined.loop = as_epilogue(graph, joined, loop);
  if (!joined.loop) return false;
  steps.erase(std::prev(last.base()));
  steps.push_back(std::move(joined));
  return true;
}

}  // namespace

std::optional<MatrixProduct> matrix_product(const Graph& graph, const Node& node) {
  if (node.form.kind != KernelForm::product) return std::nullopt;
  const Geometry &left = node.inputs[0].geometry, &right = node.inputs[1].geometry;
  const ValueId result = node.results[0].value;
  const DType dtype = graph.values[result].dtype;
  if ((dtype != DType::float32 && dtype != DType::float64) || right.shape.size() != 2) return std::nullopt;
  const SymInt m = element_count(ShapeRef(left.shape).first(left.shape.size() - 1)), k = left.shape.back();
  const SymInt n = node.results[0].geometry.shape.back();
  if (m == 0 || n == 0 || k == 0) return std::nullopt;
  const std::optional<Shape> rows = reshaped_strides(left.shape, left.strides, {m, k});
  if (!rows) return std::nullopt;

  const bool is_transposed = node.arguments.size() > 3 && node.arguments[3].plain.as<bool>();
  const size_t across = is_transposed ? 0 : 1;
  MatrixProduct product{
      m.value(),
      n.value(),
      k.value(),
      matrix_access(node.inputs[0], (*rows)[0], (*rows)[1]),
      matrix_access(node.inputs[1], right.strides[1 - across], right.strides[across]),
      std::nullopt,
      result};
  if (node.accumulates) product.sum = node.inputs.back().value;
  if (node.inputs.size() > (node.accumulates ? 3 : 2)) {
    if (node.inputs[2].geometry.strides[0] != 1) return std::nullopt;
    product.bias = matrix_access(node.inputs[2], 0, 1);
  }
  return product;
}

void attach_products(const Graph& graph, Steps& steps) {
  Steps merged;
  for (Step& step : steps) {
    if (step.loop && !merged.empty() && merged.back().product && !merged.back().loop) {
      merged.back().loop = as_epilogue(graph, merged.back(), *step.loop);
      if (merged.back().loop) continue;
    }
    if (step.loop && attach_to_convolution(graph, merged, *step.loop)) continue;
    if (step.node != kNone) step.product = matrix_product(graph, graph.nodes[step.node]);
    merged.push_back(std::move(step));
  }
  steps = std::move(merged);
}

}  // namespace pullback::graph
