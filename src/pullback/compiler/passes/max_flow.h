// Minimum cuts, by Dinic's algorithm.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

namespace pullback::graph {

class FlowNetwork {
 public:
  static constexpr int64_t kUnlimited = int64_t{1} << 61;

  explicit FlowNetwork(size_t vertices) : leaving_(vertices) {}

  void connect(int32_t from, int32_t to, int64_t capacity);

  /// For each vertex, whether it is on the sink's side of a minimum cut. Of several minimum cuts, it takes the one with
  /// the smallest sink side. A cut of finite capacity must exist. The call consumes the capacities, so it works only
  /// once.
  std::vector<bool> sink_side(int32_t source, int32_t sink);

 private:
  /// Arcs come in pairs: `i ^ 1` is the reverse of `i`.
  struct Arc {
    int32_t to;
    int64_t room;
  };

  /// For each vertex, the length of the shortest path to the sink over arcs with spare capacity; negative if there is
  /// none.
  std::vector<int32_t> distances_to(int32_t sink) const;
  void saturate_shortest_paths(int32_t source, int32_t sink, const std::vector<int32_t>& distance);

  std::vector<Arc> arcs_;
  std::vector<std::vector<int32_t>> leaving_;
};

}  // namespace pullback::graph
