// What the passes of a pipeline cost in time and memory.
#pragma once

#include <vector>

#include "pullback/distributed/pipelining/schedule/schedule.h"

namespace pullback::pipelining {

/// The costs of one stage for one microbatch, in any units.
struct StageCosts {
  double forward = 1;
  double input_half = 1;
  double weight_half = 1;
  double memory_after_forward = 1;
  double memory_after_input_half = 1;  ///< What the weight half still needs, and then frees.

  /// A whole backward pass takes as long as its halves.
  double time_of(Pass pass) const;
};

struct Costs {
  std::vector<StageCosts> stages;
  double transfer = 0;  ///< The time for a message between ranks. Both can compute meanwhile.
};

/// Costs for equal stages. `per_rank` is for all of a rank's stages together, so that a model costs the same however
/// many stages it is cut into.
Costs uniform_costs(int ranks, int stages, const StageCosts& per_rank = {}, double transfer = 0);

/// The median times of each stage. A whole backward pass is split evenly if no halves were measured. A timeline does
/// not show memory, so that is as in `uniform_costs`: a microbatch takes 1 on a rank until its weight halves have run.
Costs costs_from(const Timeline& measured, double transfer);

namespace detail {

/// Throws a ValueError unless there are costs for that many stages, and every number is finite and at least 0.
void check_costs(const Costs& costs, int stages);

}  // namespace detail
}  // namespace pullback::pipelining
