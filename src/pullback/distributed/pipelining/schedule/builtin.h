// The published schedules, by name.
#pragma once

#include <span>
#include <string_view>

#include "pullback/distributed/pipelining/schedule/placement.h"
#include "pullback/distributed/pipelining/schedule/schedule.h"

namespace pullback::pipelining {

std::span<const std::string_view> schedule_names();

Placement placement_of(std::string_view name);

/// Any counts that `check_size` allows will do. Only the looped schedules leave a choice of `stages_per_rank`; 0 takes
/// the schedule's usual number, which for them is 2.
Schedule make_schedule(std::string_view name, int ranks, int microbatches, int stages_per_rank = 0);

}  // namespace pullback::pipelining
