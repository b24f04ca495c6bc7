#include "pullback/compiler/passes/rules.h"

#include "pullback/ops/creation/copy.h"
#include "pullback/ops/index/index_op.h"
#include "pullback/ops/nn/loss/linear_cross_entropy.h"
#include "pullback/scalar/formulas.h"

namespace pullback::graph {

Rewriter::Rewriter(Graph& graph)
    : graph_(graph),
      producers_(graph.producers()),
      overwriters_(graph.values.size(), kNone),
      replacements_(graph.nodes.size()) {
  for (const Value& value : graph.values) use_counts_.push_back(value.escapes ? 1 : 0);
  for (NodeId id = 0; id < std::ssize(graph.nodes); ++id) {
    const Node& node = graph.nodes[id];
    graph.for_each_needed(node, [&](ValueId value) { ++use_counts_[value]; });
    for (const View& result : node.results) {
      if (result.value != kNone && graph.values[result.value].previous != kNone)
        overwriters_[graph.values[result.value].previous] = id;
    }
    first_operands_.push_back(static_cast<int32_t>(owners_.size()));
    owners_.insert(owners_.end(), 1 + node.inputs.size(), id);
  }
}

const View& Rewriter::view(int32_t operand) const {
  const Node& node = graph_.nodes[owners_[operand]];
  const int32_t place = operand - first_operands_[owners_[operand]];
  return place == 0 ? node.results[0] : node.inputs[place - 1];
}

int32_t Rewriter::maker(int32_t operand) const {
  if (operand == first_operands_[owners_[operand]]) return owners_[operand];
  const View& used = view(operand);
  const NodeId node = used.value != kNone ? producers_[used.value] : kNone;
  const bool is_whole = node != kNone && !is_replaced(node) && !graph_.values[used.value].in_pieces &&
                        graph_.nodes[node].results[0] == used;
  return is_whole ? node : kNone;
}

bool Rewriter::is_named(int32_t call, std::string_view name) const {
  const KernelForm& form = graph_.nodes[call].form;
  switch (form.kind) {
    case KernelForm::formula: return name == "add" && form.variant == scalar::index_of<scalar::Add>;
    case KernelForm::fill: return name == "fill";
    case KernelForm::join: return name == "join";
    case KernelForm::product: return name == "product";
    default: break;
  }
  const Node& node = graph_.nodes[call];
  if (name == "scatter") return node.op == &detail::index_put_primitive();
  if (name == "head_loss") return node.op == &detail::head_loss_primitive();
  return name == "update" && node.is_update();
}

SmallVector<int32_t, 4> Rewriter::operands(int32_t call) const {
  const Node& node = graph_.nodes[call];
  SmallVector<int32_t, 4> found;
  for (int32_t i = 0; i < std::ssize(node.inputs); ++i) found.push_back(first_operands_[call] + 1 + i);
  return found;
}

void Rewriter::apply(std::span<const Rule> rules) && {
  for (NodeId id = 0; id < std::ssize(graph_.nodes); ++id) {
    for (const Rule& rule : rules) {
      if (is_replaced(id) || graph_.nodes[id].results.empty()) break;
      rule.pattern.match(*this, first_operands_[id], [&](const Match& match) { return rule.apply(*this, match); });
    }
  }
  if (std::ranges::none_of(replacements_, [](const auto& each) { return each.has_value(); })) return;
  std::vector<Node> nodes;
  nodes.reserve(graph_.nodes.size());
  for (NodeId id = 0; id < std::ssize(graph_.nodes); ++id) {
    if (std::optional<std::vector<Node>>& others = replacements_[id]) {
      std::ranges::move(*others, std::back_inserter(nodes));
    } else {
      nodes.push_back(std::move(graph_.nodes[id]));
    }
  }
  graph_.nodes = std::move(nodes);
}

Node copy_node(View source, const View& target) {
  const Argument tensor(Arg::Kind::tensor, 1);
  return {.op = &detail::copy_primitive(),
          .form = detail::copy_primitive().form,
          .arguments = {tensor, tensor, Argument(Arg(false))},
          .inputs = {{kNone, target.geometry}, std::move(source)},
          .results = {target}};
}

}  // namespace pullback::graph
