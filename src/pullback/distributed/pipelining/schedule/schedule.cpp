#include "pullback/distributed/pipelining/schedule/schedule.h"

#include <algorithm>

#include "pullback/base/error.h"

namespace pullback::pipelining {

void check_size(int64_t ranks, int64_t stages, int64_t microbatches) {
  check<ValueError>(
      ranks >= 1 && ranks <= kMostRanks, "schedule: there must be 1 to {} ranks, not {}", kMostRanks, ranks);
  check<ValueError>(
      stages >= 1 && stages <= kMostStages, "schedule: there must be 1 to {} stages, not {}", kMostStages, stages);
  check<ValueError>(microbatches >= 1 && microbatches <= kMostForwardPasses / stages,
                    "schedule: with {} stages there must be 1 to {} microbatches, not {}", stages,
                    kMostForwardPasses / stages, microbatches);
}

std::string to_string(const Action& action) {
  return fmt::format("{}{}{}", action.stage, detail::kPassLetters[static_cast<size_t>(action.pass)], action.microbatch);
}

int Schedule::rank_of(int stage) const {
  for (int rank = 0; rank < std::ssize(ranks); ++rank) {
    if (std::ranges::find(ranks[rank], stage, &Action::stage) != ranks[rank].end()) return rank;
  }
  fail<ValueError>("schedule: no rank has stage {}; there are {} stages", stage, stages);
}

}  // namespace pullback::pipelining
