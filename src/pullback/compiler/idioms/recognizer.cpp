#include "pullback/compiler/idioms/recognizer.h"

#include "pullback/autograd/history.h"
#include "pullback/ops/shape/reshape.h"
#include "pullback/ops/support/autocast.h"

namespace pullback::idioms {
namespace {

/// No idiom ends later than this many calls after its hallmark.
constexpr int32_t kLongestTail = 10;

}  // namespace

Tensors Recognizer::observe(const Call& call, Tensors (*layer)(const Call&), Offer offer) {
  std::optional<RecentCalls::Entry> entry = is_fusing_ ? std::nullopt : calls_.begin(call);
  Tensors results = layer(call);
  if (!entry) return results;
  const std::string_view name = entry->name;
  const int32_t number = calls_.add(std::move(*entry), results);
  const std::span<const Idiom> idioms = all_idioms();
  hallmark_ends_.resize(idioms.size());
  for (size_t i = 0; i < idioms.size(); ++i) {
    if (name == idioms[i].hallmark) hallmark_ends_[i] = number + 1;
  }
  for (size_t i = 0; i < idioms.size() && !call.in_place; ++i) {
    if (hallmark_ends_[i] == 0 || number >= hallmark_ends_[i] + kLongestTail) continue;
    const auto fuses = [&](const graph::Match& match) { return try_fusing(idioms[i], match, call, offer); };
    if (idioms[i].pattern.match(calls_, RecentCalls::result_of(number), fuses)) break;
  }
  return results;
}

/// Returns whether it has called any op, which may have run the segment and so have cleared `calls_`.
bool Recognizer::try_fusing(const Idiom& idiom, const graph::Match& match, const Call& call, Offer offer) {
  const Tensor result = calls_.entry(match.calls[0]).results[0].tensor();
  Spelling spelling{{}, call, result, memory_budget_};
  Candidate candidate{match.calls[0]};
  for (size_t variable = 0; variable < spelling.tensors.size(); ++variable) {
    if (!match.has(variable)) continue;
    const Sighting& then = calls_.sighting(match[variable]);
    const Tensor& tensor = spelling.tensors[variable] = then.tensor();
    if (variable >= kFirstInnerVariable) continue;
    // NumPy can change memory unseen, but has had no chance since the last call began.
    const bool is_last = std::ranges::count(calls_.operands(match.calls[0]), match[variable]) > 0;
    if (then != Sighting(tensor) || (tensor.impl()->storage->capture().external_refs > 0 && !is_last)) return false;
    if (std::ranges::count(match.calls, calls_.maker(match[variable])) > 0) return false;
    if (tensor.requires_grad()) candidate.operand_nodes.push_back(autograd::gradient_edge(tensor).node.get());
  }
  for (size_t i = 1; i < match.calls.size() && !result.requires_grad(); ++i) {
    const RecentCalls::Entry& inner = calls_.entry(match.calls[i]);
    const Ref<detail::Storage>& memory = inner.results[0].tensor().impl()->storage;
    if (inner.name != "part" && std::ranges::count(candidate.inner_memory, memory) == 0)
      candidate.inner_memory.push_back(memory);
  }

  const Scoped fusing(is_fusing_, true);
  const Autocast dtypes_are_final(std::nullopt);
  const Tensor fused = idiom.fuse(spelling);
  if (!fused.defined()) return false;
  const std::optional<Choice> choice = offer(result, fused);
  if (!choice) return true;
  candidate.choice = *choice;
  if (result.requires_grad()) {
    candidate.fused = autograd::gradient_edge(fused);
    const autograd::Edge through_junction = autograd::gradient_edge(alias(result));
    candidate.junction = through_junction.node;
    autograd::detail::set_history(result, through_junction);
    calls_.update_latest();
  }
  // A norm with its weight, for example, takes the place of the same norm without.
  while (!candidates_.empty() && std::ranges::count(match.calls, candidates_.back().last_call) > 0)
    candidates_.pop_back();
  candidates_.push_back(std::move(candidate));
  return true;
}

// A node is observed if it has hooks, or has more references than the spelling's own nodes hold. Any tensor whose
// history it is holds one.
bool Recognizer::Candidate::is_observed() const {
  if (!junction) {
    // The segment holds the other reference.
    return std::ranges::any_of(inner_memory, [](const Ref<detail::Storage>& each) { return each->use_count() > 2; });
  }
  SmallVector<const autograd::Node*, 16> inner, references;
  const auto refer = [&](const autograd::Node* node) {
    if (node == nullptr || std::ranges::count(operand_nodes, node) > 0) return;
    references.push_back(node);
    if (std::ranges::count(inner, node) == 0) inner.push_back(node);
  };
  refer(junction->edges()[0].node.get());
  for (size_t i = 0; i < inner.size(); ++i) {
    if (inner[i]->as_op_node() == nullptr || inner[i]->extras() != nullptr) return true;
    for (const autograd::Edge& edge : inner[i]->edges()) refer(edge.node.get());
    for (const autograd::detail::SavedTensor& saved : inner[i]->saved()) refer(saved.history().node.get());
  }
  return std::ranges::any_of(
      inner, [&](const autograd::Node* node) { return node->use_count() != std::ranges::count(references, node); });
}

void Recognizer::settle(FunctionRef<void(const Choice&)> prefer_fused) {
  calls_.clear();
  hallmark_ends_.clear();
  for (Candidate& candidate : std::exchange(candidates_, {})) {
    if (candidate.is_observed()) continue;
    prefer_fused(candidate.choice);
    if (candidate.junction) candidate.junction->redirect(0, std::move(candidate.fused));
  }
}

}  // namespace pullback::idioms
