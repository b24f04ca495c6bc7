#include "pullback/compiler/passes/partition.h"

#include <cmath>

#include "pullback/compiler/passes/loop.h"
#include "pullback/compiler/passes/max_flow.h"
#include "pullback/kernels/reduce/reduce.h"

namespace pullback::graph {
namespace {

constexpr int64_t kUnlimited = FlowNetwork::kUnlimited;

bool is_cheap(const Graph& graph, const Node& node) {
  const KernelForm::Kind kind = node.form.kind;
  return kind == KernelForm::formula || kind == KernelForm::convert || kind == KernelForm::fill ||
         kind == KernelForm::join || is_row_gather(graph, node);
}

/// Whether the node's users can read its operands in place of its result, which is larger.
bool only_expands(const Graph& graph, const Node& node) {
  if (node.form.kind != KernelForm::convert || node.in_place) return is_row_gather(graph, node);
  return is_half(graph.values[node.inputs.back().value].dtype) &&
         graph.values[node.results[0].value].dtype == DType::float32;
}

/// A sum's order of terms, and so its last bits, depend on the loop that it is fused into.
bool is_reproducible(const Graph& graph, const Node& node) {
  if (node.form.kind != KernelForm::reduce) return true;
  const auto reduction = static_cast<kernels::Reduction>(node.form.variant);
  const bool adds = reduction == kernels::Reduction::sum || reduction == kernels::Reduction::sum_of_squares;
  return !adds || !is_floating(graph.values[node.results[0].value].dtype);
}

/// A node's rough time, in multiply-adds of a product.
double estimated_time(const Node& node) {
  constexpr double kPerElementMoved = 16;
  double elements = 0;
  for (const auto* views : {&node.inputs, &node.results}) {
    for (const View& view : *views) elements += static_cast<double>(element_count(view.geometry.shape).value());
  }
  if (node.form.kind != KernelForm::product) return kPerElementMoved * elements;
  const SymInt terms = node.inputs[0].geometry.shape.back();
  return elements + static_cast<double>((element_count(node.results[0].geometry.shape) * terms).value());
}

/// The choice between keeping and recomputing, as a minimum cut. Each value and each node is a vertex. A vertex on the
/// sink's side belongs to the backward pass: it is a value that is needed there, or a node that runs again. Cutting the
/// arc into a value keeps the value, and costs its bytes. Cutting the arc from the source into a node recomputes the
/// node, and costs its `price`.
class CutProblem {
 public:
  CutProblem(const Graph& graph, bool any_input)
      : graph_(graph), producers_(graph.producers()), read_(graph.values.size()), is_offered_(read_.size(), any_input) {
    for (const View& view : graph.saved) read_[view.value] = true;
    const std::vector<bool> overwritten = graph.overwritten();
    // A result that both the user and the backward pass hold is never recomputed: as in eager mode, they must share its
    // memory, so that each sees the other's writes.
    const auto is_shared = [&](const View& result) {
      return result.value != kNone && read_[result.value] && graph.values[result.value].escapes;
    };
    for (const Node& node : graph.nodes) {
      bool repeatable = is_reproducible(graph, node) && std::ranges::none_of(node.results, is_shared);
      graph.for_each_needed(node, [&](ValueId value) { repeatable &= !overwritten[value]; });
      repeatable_.push_back(repeatable);
      if (only_expands(graph, node)) graph.for_each_needed(node, [&](ValueId value) { is_offered_[value] = true; });
    }
  }

  /// `rate` converts the estimated time of an op that is not cheap into bytes. Without a rate, such ops are never
  /// recomputed.
  Cut solve(std::optional<double> rate) const {
    const int32_t source = vertex_of_node(std::ssize(graph_.nodes)), sink = source + 1;
    FlowNetwork network(sink + 1);
    for (ValueId value = 0; value < std::ssize(graph_.values); ++value) {
      if (graph_.values[value].kind == Value::Kind::scalar) continue;
      const int32_t maker = producers_[value] != kNone ? vertex_of_node(producers_[value]) : source;
      network.connect(maker, value, may_keep(value) ? graph_.bytes(value) : kUnlimited);
      if (read_[value]) network.connect(value, sink, kUnlimited);
    }
    for (NodeId node = 0; node < std::ssize(graph_.nodes); ++node) {
      network.connect(source, vertex_of_node(node), price(node, rate));
      graph_.for_each_needed(
          graph_.nodes[node], [&](ValueId value) { network.connect(value, vertex_of_node(node), kUnlimited); });
    }
    const std::vector<bool> backward = network.sink_side(source, sink);
    return cut_where([&](NodeId node) { return backward[vertex_of_node(node)]; });
  }

  /// The cut that results from recomputing each needed node for which `repeats` is true, and keeping the rest.
  Cut cut_where(FunctionRef<bool(NodeId)> repeats) const {
    Cut cut;
    std::vector<bool> needed = read_;
    for (auto id = static_cast<NodeId>(graph_.nodes.size()); id-- > 0;) {
      const Node& node = graph_.nodes[id];
      const auto is_needed = [&](const View& result) { return result.value != kNone && needed[result.value]; };
      if (!repeats(id) || std::ranges::none_of(node.results, is_needed)) continue;
      cut.recomputed.push_back(id);
      graph_.for_each_needed(node, [&](ValueId value) { needed[value] = true; });
    }
    std::ranges::reverse(cut.recomputed);
    for (ValueId value = 0; value < std::ssize(graph_.values); ++value) {
      const bool remade = producers_[value] != kNone && repeats(producers_[value]);
      if (needed[value] && !remade && graph_.values[value].kind != Value::Kind::scalar) cut.kept.push_back(value);
    }
    return cut;
  }

 private:
  int32_t vertex_of_node(int64_t node) const { return static_cast<int32_t>(graph_.values.size() + node); }

  bool may_keep(ValueId value) const {
    if (read_[value]) return true;
    return graph_.memory_of(value).kind == Value::Kind::input ? is_offered_[value] : !graph_.values[value].escapes;
  }

  int64_t price(NodeId id, std::optional<double> rate) const {
    const Node& node = graph_.nodes[id];
    if (!repeatable_[id]) return kUnlimited;
    if (is_cheap(graph_, node)) return 0;
    if (!rate) return kUnlimited;
    // Later nodes cost a little more, or else identical layers would all change sides at the same rate.
    const double lateness = 1 + 0.25 * id / static_cast<double>(graph_.nodes.size());
    return static_cast<int64_t>(std::min(*rate * estimated_time(node) * lateness, 0x1p48));
  }

  const Graph& graph_;
  std::vector<NodeId> producers_;
  std::vector<bool> read_;
  /// The inputs that may be kept although no pullback reads them. A write to one must then first copy it.
  std::vector<bool> is_offered_;
  std::vector<bool> repeatable_;  ///< Whether running a node again can stand in for keeping its results.
};

/// A higher rate recomputes less and keeps more bytes, so this bisects for the highest rate whose cut fits the budget.
Cut cut_within_budget(const Graph& graph, const Cut& ample, double budget, const Cut* earlier) {
  constexpr int kHalvings = 16;
  const CutProblem problem(graph, true);
  Cut best = problem.solve(0);
  const auto least = static_cast<double>(kept_bytes(graph, best));
  const double limit = least + budget * (static_cast<double>(kept_bytes(graph, ample)) - least);
  if (earlier != nullptr && static_cast<double>(kept_bytes(graph, *earlier)) <= limit) return *earlier;
  double low = -24, high = 4;  // The base-2 logarithms of the bounds on the rate.
  for (int i = 0; i < kHalvings; ++i) {
    const double middle = (low + high) / 2;
    Cut cut = problem.solve(std::exp2(middle));
    if (static_cast<double>(kept_bytes(graph, cut)) <= limit) {
      low = middle;
      best = std::move(cut);
    } else {
      high = middle;
    }
  }
  return best;
}

}  // namespace

int64_t kept_bytes(const Graph& graph, const Cut& cut) {
  int64_t bytes = 0;
  for (const ValueId value : cut.kept) bytes += graph.bytes(value);
  return bytes;
}

Cut partition(const Graph& graph, Partitioner partitioner, double budget, const Cut* earlier) {
  if (graph.saved.empty()) return {};
  const CutProblem problem(graph, false);
  if (partitioner == Partitioner::save_all) return problem.cut_where([](NodeId) { return false; });
  Cut cut = problem.solve(std::nullopt);
  if (budget < 1) return cut_within_budget(graph, cut, budget, earlier);
  return earlier != nullptr && kept_bytes(graph, *earlier) <= kept_bytes(graph, cut) ? *earlier : cut;
}

}  // namespace pullback::graph
