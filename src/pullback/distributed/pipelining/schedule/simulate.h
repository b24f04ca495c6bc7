// Predicts how a schedule runs.
#pragma once

#include "pullback/distributed/pipelining/schedule/costs.h"
#include "pullback/distributed/pipelining/schedule/schedule.h"

namespace pullback::pipelining {

struct Prediction {
  Timeline timeline;
  double step_time = 0;  ///< From the first pass on any rank to the last.
  /// The longest span of one rank, from its first pass to its last: the time of a step if steps may overlap.
  double cost = 0;
  double bubble = 0;       ///< The share of `cost` for which the busiest rank is idle.
  double peak_memory = 0;  ///< The peak on the rank that needs the most.
};

/// Verifies the schedule and simulates one step, in time linear in its length. A pass starts when its rank is free and
/// its input has arrived. If the schedule has only forward passes, each frees its activations when it ends.
Prediction simulate(const Schedule& schedule, const Costs& costs);

/// Whether `value` is at most `limit`, give or take the rounding of a long sum.
inline bool is_within(double value, double limit) { return value <= limit * (1 + 1e-9); }

}  // namespace pullback::pipelining
