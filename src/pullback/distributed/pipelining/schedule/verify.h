// Checks that a schedule runs every pass exactly once and cannot deadlock.
#pragma once

#include "pullback/distributed/pipelining/schedule/schedule.h"

namespace pullback::pipelining {

/// Each stage must be on one rank, and each rank must have a stage. For every microbatch a stage runs its forward pass,
/// and then its backward pass or both halves of it, unless the whole schedule has only forward passes. Anything else,
/// or a deadlock, is a ValueError that says where. Ranks and positions count from 0.
void verify(const Schedule& schedule);

/// The forward passes alone, for evaluation. It is valid if `schedule` is.
Schedule forward_only(const Schedule& schedule);

bool is_forward_only(const Schedule& schedule);

}  // namespace pullback::pipelining
