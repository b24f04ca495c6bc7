// Finds the products that the matrix kernel can run directly, and their epilogues.
#include "pullback/compiler/passes/steps.h"
#include "pullback/sym/shape_math.h"

namespace pullback::graph {
namespace {

Access matrix_access(const View& view, SymInt row_stride, SymInt column_stride) {
  return {view.value, {row_stride.value(), column_stride.value()}, view.geometry.offset.value()};
}

/// Returns `loop` aligned to the two axes of the step's product, so that it can run on each block of the result.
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
  const Loop result{{product.m, product.n}, {{step.node, Role::map, {}, {product.result, {product.n, 1}, 0}}}};
  std::optional<Loop> both = merged(graph, result, loop);
  if (!both || both->extents != result.extents) return std::nullopt;
  std::erase_if(both->members, [&](const Member& member) { return member.node == step.node; });
  return both;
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
    if (step.node != kNone) step.product = matrix_product(graph, graph.nodes[step.node]);
    merged.push_back(std::move(step));
  }
  steps = std::move(merged);
}

}  // namespace pullback::graph
