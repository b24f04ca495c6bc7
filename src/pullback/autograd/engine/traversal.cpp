#include "pullback/autograd/engine/traversal.h"

namespace pullback::autograd::detail {

Traversal::Traversal(ListRef<Edge> roots, ListRef<Edge> targets, bool accumulate) : buckets_(64, kNone) {
  // Edges lead to older nodes, so nothing older than every target can lead to one.
  uint64_t oldest = targets.empty() ? 0 : UINT64_MAX;
  for (const Edge& target : targets) {
    oldest = std::min(oldest, target.node->sequence());
    targets_.emplace_back(target.node.get(), target.index);
    Step& step = steps[find_or_add(target.node.get())];
    step.is_target = true;
    step.runs = accumulate && target.node->is_accumulator();
  }
  std::ranges::sort(targets_);

  // Search depth first, so that whether a node runs is decided after all the nodes that it leads to.
  struct Visit {
    uint32_t step;
    uint32_t edge;
  };
  std::vector<Visit> path;
  std::vector<bool> entered;
  const auto enter = [&](Node* node) {
    const uint32_t step = find_or_add(node);
    if (step >= entered.size()) entered.resize(2 * steps.size());
    if (!entered[step]) {
      entered[step] = true;
      steps[step].first_edge = static_cast<uint32_t>(destinations.size());
      steps[step].runs |= targets.empty();
      destinations.insert(destinations.end(), node->edges().size(), kNone);
      path.push_back({step, 0});
    }
    return step;
  };
  for (const Edge& root : roots) {
    enter(root.node.get());
    while (!path.empty()) {
      const auto [step, next] = path.back();
      const Edges& edges = steps[step].node->edges();
      const uint32_t first = steps[step].first_edge;
      if (next < edges.size()) {
        ++path.back().edge;
        if (Node* node = edges[next].node.get(); node != nullptr && node->sequence() >= oldest) {
          const uint32_t destination = enter(node);
          destinations[first + next] = destination;
        }
        continue;
      }
      path.pop_back();
      for (uint32_t i = 0; i < edges.size(); ++i) {
        uint32_t& destination = destinations[first + i];
        destination = if_needed(destination, edges[i]);
        if (destination == kNone) continue;
        ++steps[destination].waiting;
        steps[step].runs = true;
      }
    }
  }
  for (const Edge& root : roots) {
    if (const uint32_t step = destination_of(root); step != kNone) ++steps[step].waiting;
  }
}

uint32_t Traversal::destination_of(const Edge& edge) const { return if_needed(step_of(edge.node->sequence()), edge); }

uint32_t Traversal::if_needed(uint32_t step, const Edge& edge) const {
  if (step == kNone || steps[step].runs) return step;
  const std::pair<const Node*, uint32_t> value(edge.node.get(), edge.index);
  return steps[step].is_target && std::ranges::binary_search(targets_, value) ? step : kNone;
}

size_t Traversal::bucket_of(uint64_t sequence) const {
  const size_t mask = buckets_.size() - 1;
  size_t bucket = (sequence * 0x9E3779B97F4A7C15U >> 32) & mask;
  while (buckets_[bucket] != kNone && steps[buckets_[bucket]].node->sequence() != sequence)
    bucket = (bucket + 1) & mask;
  return bucket;
}

uint32_t Traversal::find_or_add(Node* node) {
  if (2 * steps.size() >= buckets_.size()) {
    buckets_.assign(4 * buckets_.size(), kNone);
    for (uint32_t step = 0; step < steps.size(); ++step) buckets_[bucket_of(steps[step].node->sequence())] = step;
  }
  uint32_t& entry = buckets_[bucket_of(node->sequence())];
  if (entry == kNone) {
    entry = static_cast<uint32_t>(steps.size());
    steps.push_back({node});
    if (site == nullptr) site = node->site();
    has_calls |= node->call() != nullptr;
  }
  return entry;
}

}  // namespace pullback::autograd::detail
