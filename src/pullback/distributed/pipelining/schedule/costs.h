// What the passes of a pipeline cost in time and memory.
#pragma once

#include <vector>

#include "pullback/distributed/pipelining/schedule/schedule.h"

namespace pullback::pipelining {

/// For one microbatch. Any units will do.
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
  double transfer = 0;  ///< From one rank to another. It occupies neither.
};

/// Equal stages. `per_rank` is for a rank's whole share of the model, so that a model costs the same however finely it
/// is cut.
Costs uniform_costs(int ranks, int stages, const StageCosts& per_rank = {}, double transfer = 0);

/// The median times of each stage. A whole backward pass is split evenly if no halves were measured. A timeline does
/// not show memory, so that is as in `uniform_costs`: a microbatch takes 1 on a rank until its weight halves have run.
Costs costs_from(const Timeline& measured, double transfer);

namespace detail {

/// A ValueError unless there are that many stages, and every number is finite and at least 0.
void check_costs(const Costs& costs, int stages);

}  // namespace detail
}  // namespace pullback::pipelining
