// Rewrites that let an op add its result to a sum, instead of storing it first.
#include "pullback/compiler/passes/rewrite.h"
#include "pullback/compiler/passes/rules.h"
#include "pullback/compiler/passes/steps.h"
#include "pullback/sym/shape_math.h"

namespace pullback::graph {
namespace {

enum Variable : uint8_t { kSum, kTerm };

/// A node is moved down by at most this many nodes, since it keeps its operands alive on the way.
constexpr NodeId kLongestMove = 8;

bool fills_its_memory(const Graph& graph, const View& view) {
  const Geometry& part = view.geometry;
  return is_contiguous(part.shape, part.strides) && part.offset == graph.memory_of(view.value).layout.offset &&
         element_count(part.shape) * item_size(graph.values[view.value].dtype) == graph.bytes(view.value);
}

/// Whether the node that makes the term can take the place of the addition, and write into the memory of the sum.
bool can_accumulate(const Rewriter& rewriter, const Match& match) {
  const Graph& graph = rewriter.graph();
  const NodeId add_id = match.calls[0], maker_id = match.calls[1];
  const View &sum = rewriter.view(match[kSum]), &term = rewriter.view(match[kTerm]),
             &total = graph.nodes[add_id].results[0];
  const DType dtype = graph.values[term.value].dtype;
  const auto disturbs = [&](const View& operand) {
    const NodeId overwriter = rewriter.overwriter(operand.value);
    return (overwriter != kNone && overwriter <= add_id) ||
           graph.values[operand.value].memory == graph.values[sum.value].memory;
  };
  // A sum that is no input must have no other use, or its memory could not be taken.
  const bool is_overwritten =
      graph.values[total.value].previous != kNone
          ? graph.values[total.value].previous == sum.value && sum.geometry.offset == total.geometry.offset
          : graph.memory_of(sum.value).kind == Value::Kind::made && rewriter.use_count(sum.value) == 1;
  return is_overwritten && add_id - maker_id <= kLongestMove && rewriter.use_count(term.value) == 1 &&
         sum.geometry.shape == term.geometry.shape && graph.values[sum.value].dtype == dtype &&
         graph.values[total.value].dtype == dtype && fills_its_memory(graph, sum) && fills_its_memory(graph, total) &&
         std::ranges::none_of(graph.nodes[maker_id].inputs, disturbs);
}

bool accumulate_product(Rewriter& rewriter, const Match& match) {
  const Graph& graph = rewriter.graph();
  if (!matrix_product(graph, graph.nodes[match.calls[1]]) || !can_accumulate(rewriter, match)) return false;
  Node merged = graph.nodes[match.calls[1]];
  merged.accumulates = true;
  merged.inputs.push_back(rewriter.view(match[kSum]));
  merged.results = graph.nodes[match.calls[0]].results;
  rewriter.replace(match.calls[1], {});
  rewriter.replace(match.calls[0], {std::move(merged)});
  return true;
}

bool is_zeros(const Rewriter& rewriter, ValueId value) {
  const NodeId maker = rewriter.producer(value);
  if (maker == kNone || !rewriter.is_named(maker, "fill")) return false;
  return std::ranges::any_of(rewriter.graph().nodes[maker].arguments, [](const Argument& each) {
    return each.scalar != kNone && !each.plain.is_none() && !each.plain.as<bool>();
  });
}

bool accumulate_scatter(Rewriter& rewriter, const Match& match) {
  Graph& graph = rewriter.graph();
  Node scatter = graph.nodes[match.calls[1]];
  const View &sum = rewriter.view(match[kSum]), &total = graph.nodes[match.calls[0]].results[0];
  // A sum of halves would be rounded after every row.
  const DType dtype = graph.values[total.value].dtype;
  if (!is_floating(dtype) || is_half(dtype) || scatter.can_fail() || scatter.in_place ||
      scatter.results[0].is_complex || !scatter.arguments.back().plain.as<bool>() ||
      !is_zeros(rewriter, scatter.inputs[0].value) || sum.geometry.offset != total.geometry.offset ||
      !can_accumulate(rewriter, match)) {
    return false;
  }
  const ValueId old_memory = graph.values[total.value].memory, new_memory = graph.values[sum.value].memory;
  for (Value& value : graph.values) {
    if (value.memory == old_memory) value.memory = new_memory;
  }
  graph.values[total.value].previous = sum.value;
  scatter.in_place = true;
  scatter.inputs[0] = sum;
  scatter.results = {total};
  rewriter.replace(match.calls[1], {});
  rewriter.replace(match.calls[0], {std::move(scatter)});
  return true;
}

}  // namespace

void accumulate_products(Graph& graph) {
  static const Rewriter::Rule rules[] = {
      {Pattern::call("add", {kSum, Pattern::call("product").as(kTerm)}), accumulate_product},
  };
  Rewriter(graph).apply(rules);
}

void accumulate_scatters(Graph& graph) {
  static const Rewriter::Rule rules[] = {
      {Pattern::call("add", {kSum, Pattern::call("scatter").as(kTerm)}), accumulate_scatter},
  };
  Rewriter(graph).apply(rules);
}

}  // namespace pullback::graph
