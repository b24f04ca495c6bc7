#include "pullback/compiler/passes/max_flow.h"

#include <algorithm>

namespace pullback::graph {

void FlowNetwork::connect(int32_t from, int32_t to, int64_t capacity) {
  leaving_[from].push_back(static_cast<int32_t>(arcs_.size()));
  arcs_.push_back({to, capacity});
  leaving_[to].push_back(static_cast<int32_t>(arcs_.size()));
  arcs_.push_back({from, 0});
}

std::vector<int32_t> FlowNetwork::distances_to(int32_t sink) const {
  std::vector<int32_t> distance(leaving_.size(), -1);
  std::vector<int32_t> queue{sink};
  distance[sink] = 0;
  for (size_t next = 0; next < queue.size(); ++next) {
    for (const int32_t arc : leaving_[queue[next]]) {
      const int32_t from = arcs_[arc].to;
      if (distance[from] >= 0 || arcs_[arc ^ 1].room == 0) continue;
      distance[from] = distance[queue[next]] + 1;
      queue.push_back(from);
    }
  }
  return distance;
}

// The search keeps its own stack, as a path can be as long as the graph.
void FlowNetwork::saturate_shortest_paths(int32_t source, int32_t sink, const std::vector<int32_t>& distance) {
  std::vector<size_t> tried(leaving_.size());
  std::vector<int32_t> path;
  for (;;) {
    const int32_t at = path.empty() ? source : arcs_[path.back()].to;
    if (at == sink) {
      const auto narrowest = std::ranges::min_element(path, {}, [&](int32_t arc) { return arcs_[arc].room; });
      const int64_t amount = arcs_[*narrowest].room;
      for (const int32_t arc : path) {
        arcs_[arc].room -= amount;
        arcs_[arc ^ 1].room += amount;
      }
      path.erase(narrowest, path.end());
    } else if (tried[at] < leaving_[at].size()) {
      const int32_t arc = leaving_[at][tried[at]];
      const int32_t to = arcs_[arc].to;
      if (arcs_[arc].room > 0 && distance[to] == distance[at] - 1 && tried[to] < leaving_[to].size()) {
        path.push_back(arc);
      } else {
        ++tried[at];
      }
    } else if (path.empty()) {
      return;
    } else {
      path.pop_back();
    }
  }
}

std::vector<bool> FlowNetwork::sink_side(int32_t source, int32_t sink) {
  std::vector<int32_t> distance = distances_to(sink);
  for (; distance[source] >= 0; distance = distances_to(sink)) saturate_shortest_paths(source, sink, distance);
  std::vector<bool> side(distance.size());
  for (size_t vertex = 0; vertex < side.size(); ++vertex) side[vertex] = distance[vertex] >= 0;
  return side;
}

}  // namespace pullback::graph
