// The published schedules, by name.
#pragma once

#include <span>
#include <string_view>

#include "pullback/distributed/pipelining/schedule/placement.h"
#include "pullback/distributed/pipelining/schedule/schedule.h"

namespace pullback::pipelining {

std::span<const std::string_view> schedule_names();

Placement placement_of(std::string_view name);

/// Accepts any counts that `check_size` allows. Only schedules with `Placement::looped` let the caller choose
/// `stages_per_rank`. 0 means the default: 1 for `one_per_rank`, and otherwise 2.
Schedule make_schedule(std::string_view name, int ranks, int microbatches, int stages_per_rank = 0);

}  // namespace pullback::pipelining
