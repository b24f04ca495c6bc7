// Builds a schedule by simulating a step, in which each rank chooses its next pass whenever it is free.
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
  /// A weight half fills an idle gap that is at least this fraction of its own time, even if it delays the next pass.
  double least_gap = 1;
  /// Whether a weight half also fills any gap that would give its rank the most idle time so far.
  bool level_idle_time = false;
};

/// The least memory limit that `greedy_schedule` can keep: a microbatch on every stage, before or after its input half.
double least_greedy_memory(const Pipeline& pipeline);

/// Builds the schedule that `policy` leads to. Every backward pass in it is split into halves.
Schedule greedy_schedule(const Pipeline& pipeline, const Policy& policy);

}  // namespace pullback::pipelining
