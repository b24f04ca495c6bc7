// Common subexpression elimination, by numbering the values in program order.
#include <numeric>
#include <unordered_map>

#include "pullback/compiler/passes/rewrite.h"

namespace pullback::graph {
namespace {

class CommonValues {
 public:
  explicit CommonValues(Graph& graph)
      : graph_(graph), overwritten_(graph.overwritten()), is_saved_(graph.values.size()), twins_(graph.values.size()) {
    std::iota(twins_.begin(), twins_.end(), 0);
    for (const View& view : graph.saved) is_saved_[view.value] = true;
  }

  void run() {
    std::vector<Node> kept;
    kept.reserve(graph_.nodes.size());
    std::unordered_multimap<uint64_t, size_t> known;
    for (Node& node : graph_.nodes) {
      redirect(node.inputs);
      if (is_pure(node)) {
        if (forwards_copy(node)) continue;
        const uint64_t hash = hash_of(node);
        const auto [first, last] = known.equal_range(hash);
        if (std::any_of(first, last, [&](const auto& entry) { return merges(node, kept[entry.second]); })) continue;
        known.emplace(hash, kept.size());
      }
      kept.push_back(std::move(node));
    }
    graph_.nodes = std::move(kept);
    redirect(graph_.saved);
  }

 private:
  void redirect(std::vector<View>& views) const {
    for (View& view : views) view.value = view.value != kNone ? twins_[view.value] : kNone;
  }

  /// Whether the node's results follow from its operands, and stay as they are.
  bool is_pure(const Node& node) const {
    const auto lasts = [&](const View& result) {
      return result.value == kNone || (graph_.values[result.value].previous == kNone && !overwritten_[result.value]);
    };
    return !node.can_fail() && !node.op->is_random && std::ranges::all_of(node.results, lasts);
  }

  bool can_stand_for(ValueId twin, ValueId value) const {
    const Value &own = graph_.values[value], &other = graph_.values[twin];
    const bool can_be_written = other.escapes || other.is_exposed || graph_.memory_of(twin).kind == Value::Kind::input;
    return own.dtype == other.dtype && !own.escapes && !own.is_exposed && !(is_saved_[value] && can_be_written);
  }

  bool forwards_copy(const Node& node) {
    if (node.form.kind != KernelForm::convert) return false;
    const View &source = node.inputs.back(), &copy = node.results[0];
    const Geometry& whole = graph_.memory_of(source.value).layout;
    if (graph_.memory_of(source.value).kind != Value::Kind::made || overwritten_[source.value] ||
        source != View{source.value, copy.geometry} || whole.offset != copy.geometry.offset ||
        graph_.bytes(source.value) != graph_.bytes(copy.value) || !can_stand_for(source.value, copy.value)) {
      return false;
    }
    twins_[copy.value] = source.value;
    return true;
  }

  static uint64_t hash_of(const Node& node) {
    auto hash = static_cast<uint64_t>(reinterpret_cast<uintptr_t>(node.op));
    const auto add = [&](int64_t word) { hash = (hash ^ static_cast<uint64_t>(word)) * 0x9e3779b97f4a7c15; };
    for (const View& input : node.inputs) {
      add(input.value);
      add(input.geometry.offset.value());
    }
    for (const Argument& argument : node.arguments) add(argument.scalar);
    return hash;
  }

  bool merges(const Node& node, const Node& earlier) {
    const auto are_alike = [&](const View& own, const View& other) {
      if (own.value == kNone || other.value == kNone) return own.value == other.value;
      return own == View{own.value, other.geometry, other.is_complex} && can_stand_for(other.value, own.value);
    };
    if (node.op != earlier.op || node.inputs != earlier.inputs || node.arguments != earlier.arguments ||
        node.operand_dtype != earlier.operand_dtype || !std::ranges::equal(node.results, earlier.results, are_alike)) {
      return false;
    }
    for (size_t i = 0; i < node.results.size(); ++i) {
      if (node.results[i].value != kNone) twins_[node.results[i].value] = earlier.results[i].value;
    }
    return true;
  }

  Graph& graph_;
  std::vector<bool> overwritten_;
  std::vector<bool> is_saved_;
  std::vector<ValueId> twins_;  ///< For each value, the one that is read in its place.
};

}  // namespace

void merge_common_values(Graph& graph) { CommonValues(graph).run(); }

}  // namespace pullback::graph
