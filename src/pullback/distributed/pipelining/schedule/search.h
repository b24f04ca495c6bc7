// Looks for the fastest schedule that fits in memory.
#pragma once

#include "pullback/distributed/pipelining/schedule/placement.h"
#include "pullback/distributed/pipelining/schedule/simulate.h"

namespace pullback::pipelining {

/// A schedule for the stages of `costs` whose `peak_memory` is within the limit, which may be infinite. Its `step_time`
/// is at most that of every built-in schedule with this placement that fits; subject to that, the search shortens both
/// `step_time` and `cost`. It is a heuristic with a fixed amount of work, and equal arguments give equal results.
///
/// A limit that cannot hold one microbatch is a ValueError.
Schedule automatic_schedule(int ranks, int microbatches, const Costs& costs, double memory_limit,
                            Placement placement = Placement::one_per_rank);

}  // namespace pullback::pipelining
