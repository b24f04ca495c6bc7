// Builds a schedule by playing a step through, with each rank choosing its next pass whenever it is free.
#pragma once

#include <vector>

#include "pullback/distributed/pipelining/schedule/costs.h"
#include "pullback/distributed/pipelining/schedule/placement.h"

namespace pullback::pipelining {

/// What the search is given.
struct Pipeline {
  int ranks;
  int microbatches;
  Placement placement;
  const Costs& costs;
  double memory_limit;

  int stages() const { return static_cast<int>(costs.stages.size()); }
  int rank_of(int stage) const { return detail::rank_of(stage, placement, ranks); }
};

/// How a rank chooses. Weight halves run when they fill a gap, or when a forward pass needs their memory.
struct Policy {
  /// For each stage, the most microbatches between their forward pass and their input half. At least 1.
  std::vector<int> in_flight;
  /// Which goes first if both a forward pass and an input half are ready.
  bool forward_first = false;
  /// A weight half fills a gap of at least this share of its time, though it delays the pass that ends the gap.
  double least_gap = 1;
  /// It also fills any gap that would make its rank the one that has been idle longest.
  bool level_idle_time = false;
};

/// The least memory limit that `greedy_schedule` can keep: a microbatch on every stage, before or after its input half.
double least_greedy_memory(const Pipeline& pipeline);

/// Every backward pass is split.
Schedule greedy_schedule(const Pipeline& pipeline, const Policy& policy);

}  // namespace pullback::pipelining
