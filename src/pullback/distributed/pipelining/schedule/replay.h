// Walks through a schedule in an order in which its ranks could run it.
#pragma once

#include <cstddef>
#include <optional>

#include "pullback/base/function_ref.h"
#include "pullback/distributed/pipelining/schedule/schedule.h"

namespace pullback::pipelining {

/// The stage whose result for the same microbatch the action needs, if any does.
inline std::optional<int> source_of(const Action& action, int stages) {
  const int source = action.pass == Pass::forward ? action.stage - 1 : action.stage + 1;
  if (action.pass == Pass::weight_half || source < 0 || source == stages) return std::nullopt;
  return source;
}

/// Visits each action after those before it on its rank and after its source, in linear time. Returns how many of each
/// rank's actions were visited, which is all unless there is a deadlock. The schedule must be valid in all other ways.
std::vector<size_t> replay(const Schedule& schedule, FunctionRef<void(int rank, const Action&)> visit);

}  // namespace pullback::pipelining
